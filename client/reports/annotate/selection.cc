#include "client/reports/annotate/selection.h"

#include <algorithm>

#include "lib/analysis/profile_views.h"
#include "lib/binary/demangle.h"
#include "lib/spec/function_name.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline reports::inline annotate {
namespace {

constexpr double kDefaultThreshold = 0.01;
constexpr size_t kDefaultLimit = 10;

std::string BareName(const FrameTable& table, FunctionId id) {
  const FrameTable::Function& function = table.function(id);
  // A method goes by its own name too, without its package and class.
  if (table.module_of(id).kind() == v1::Module::MANAGED) {
    return function.name.substr(function.name.rfind('.') + 1);
  }
  if (!function.raw_name.empty()) return DemangleBare(function.raw_name);
  return std::string(WithoutCloneSuffix(function.name));
}

bool NameMatches(std::string_view pattern, const FrameTable& table, FunctionId id) {
  const FrameTable::Function& function = table.function(id);
  return std::ranges::any_of(
      std::array{function.name, function.raw_name, BareName(table, id)},
      [&](const std::string& name) { return name == pattern || GlobMatches(pattern, name); });
}

// By its file's name alone, since the recording's paths may be another machine's.
bool ImageMatches(std::string_view wanted, const v1::Module& module) {
  wanted.remove_prefix(wanted.rfind('/') + 1);
  std::string_view name = ModuleName(module);
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  return GlobMatches(wanted, name) || name.starts_with(fmt::format("{}.", wanted));
}

std::vector<FunctionId> Hottest(const Profile& profile, const ProfileSettings& settings,
                                bool everything) {
  const double threshold = settings.threshold.value_or(everything ? 0 : kDefaultThreshold);
  const size_t limit =
      settings.limit.value_or(everything || settings.threshold ? SIZE_MAX : kDefaultLimit);
  std::vector<FunctionId> functions;
  for (const FunctionCost& row : FunctionCosts(profile, Inlining::kMerge)) {
    // A profile that is spread thin still has a hottest function.
    const bool is_wanted = profile.Share(row.self) >= threshold ||
                           (!settings.threshold && (functions.empty() || row.calls));
    // The kernel as a plain user sees it, and the markers, have neither lines nor code.
    const FrameTable::Function& function = profile.table->function(row.function);
    const bool is_marker = !function.named && function.name.ends_with(']');
    if (is_wanted && !is_marker && functions.size() < limit) functions.push_back(row.function);
  }
  return functions;
}

}  // namespace

StatusOr<std::vector<FunctionId>> SelectForAnnotation(const Profile& profile,
                                                      std::span<const std::string> names,
                                                      const ProfileSettings& settings,
                                                      bool everything) {
  if (names.empty()) return Hottest(profile, settings, everything);
  const FrameTable& table = *profile.table;
  const std::vector<FunctionCost> costs = FunctionCosts(profile, Inlining::kShow);
  std::vector<FunctionId> functions;
  for (const std::string& text : names) {
    const StatusOr<FunctionName> qualified = ParseFunctionName(text);
    const auto matches = [&](FunctionId id) {
      if (NameMatches(text, table, id)) return true;
      return qualified.ok() && NameMatches(qualified->function, table, id) &&
             ImageMatches(qualified->path + qualified->module, table.module_of(id));
    };
    bool found = false;
    for (const FunctionCost& row : costs) {
      if (!matches(row.function)) continue;
      found = true;
      if (std::ranges::find(functions, row.function) == functions.end()) {
        functions.push_back(row.function);
      }
    }
    if (found) continue;
    std::vector<std::string> known;
    for (const FunctionCost& row : costs) known.push_back(BareName(table, row.function));
    const std::string suggestion = DidYouMean(qualified.ok() ? qualified->function : text, known);
    return NotFound("no sampled function is named {}{}", Printable(text),
                    suggestion.empty() ? "; `tracerctl report` lists them" : Printable(suggestion));
  }
  functions.resize(std::min(functions.size(), settings.Limit(false)));
  return functions;
}

}  // namespace tracerd::inline reports::inline annotate
