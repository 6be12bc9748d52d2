#include "client/reports/profile/settings.h"

#include <charconv>

namespace tracerd::inline reports::inline profile {
namespace {

StatusOr<double> ParseThreshold(std::string_view given) {
  std::string_view text = Trim(given);
  if (text.ends_with('%')) text.remove_suffix(1);
  double percent = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), percent);
  if (error != std::errc() || end != text.data() + text.size() ||
      !(percent >= 0 && percent <= 100)) {
    return Invalid("--threshold takes a percentage from 0 to 100, such as 0.5, not '{}'",
                   Printable(given));
  }
  return percent / 100;
}

// A name may hold commas, so a value stands both for itself and for the list that it may be.
std::vector<std::string> Patterns(const Arguments& arguments, std::string_view option) {
  std::vector<std::string> patterns = arguments.List(option);
  for (std::string& whole : arguments.All(option)) {
    if (std::ranges::find(patterns, whole) == patterns.end()) patterns.push_back(std::move(whole));
  }
  return patterns;
}

}  // namespace

std::vector<Option> SelectionOptions() {
  return {
      {"comm", 0, "NAME,...", "only samples of threads with these names (globs)"},
      {"image", 0, "NAME,...", "only samples in these programs or libraries (globs)"},
      {"threshold", 0, "PERCENT", "leave out rows with a smaller share; 0 shows all"},
      {"limit", 0, "N", "show at most this many rows"},
  };
}

std::vector<Option> StackOptions() {
  return {
      {"inline", 0, "", "give inlined functions rows of their own in tables"},
      {"no-inline", 0, "", "leave inlined functions out of trees and exports"},
      {"invert", 0, "", "start a tree or a flame graph from the leaves"},
      {"title", 0, "TEXT", "the flame graph's title"},
  };
}

StatusOr<ProfileSettings> ParseProfileSettings(const Arguments& arguments) {
  ProfileSettings settings;
  settings.fold.filter = {.comms = Patterns(arguments, "comm"),
                          .images = Patterns(arguments, "image")};
  if (arguments.Has("threshold")) {
    ASSIGN_OR_RETURN(settings.threshold, ParseThreshold(arguments.Text("threshold")));
  }
  if (arguments.Has("limit")) {
    ASSIGN_OR_RETURN(settings.limit, arguments.Number("limit"));
    if (settings.limit == 0) return Invalid("--limit must be at least 1");
  }
  if (arguments.Has("inline") && arguments.Has("no-inline")) {
    return Invalid("give --inline or --no-inline, not both");
  }
  if (arguments.Has("inline")) settings.inlining = Inlining::kShow;
  if (arguments.Has("no-inline")) settings.inlining = Inlining::kMerge;
  settings.invert = arguments.Has("invert");
  settings.title = arguments.Text("title");
  return settings;
}

}  // namespace tracerd::inline reports::inline profile
