// tracerctl diff: what changed between two recorded profiles.
#include "client/cli/terminal.h"
#include "client/cli/verb.h"
#include "client/reports/profile/diff_view.h"
#include "client/reports/profile/recorded_profile.h"
#include "lib/analysis/profile_diff.h"
#include "lib/stream/wait_rows.h"

namespace tracerd::inline commands {
namespace {

Formats DiffFormats() { return TableFormats({Format::kHtml, Format::kSvg}); }

std::vector<Option> DiffOptions() {
  return JoinOptions({{{"sort", 0, "KEY", "compare self (default) or total costs"}},
                      SelectionOptions(),
                      StackOptions(),
                      RecordedProfileOptions(DiffFormats()),
                      BinarySearch::Options()});
}

std::string EventOf(const Profile& profile) {
  return profile.off_cpu && profile.event != kWallEvent ? "time off CPU" : Printable(profile.event);
}

void WarnIfEventsDiffer(const RecordedProfile& before, const RecordedProfile& after) {
  if (EventOf(before.profile) == EventOf(after.profile)) return;
  PrintNote(fmt::format(
      "warning: the events differ: {} has {}, and {} has {}; {}", Printable(before.path),
      EventOf(before.profile), Printable(after.path), EventOf(after.profile),
      AmountsCompare(before.profile, after.profile) ? "their times compare only roughly"
                                                    : "only their shares are compared"));
}

StatusOr<int> RunDiff(const Arguments& arguments) {
  if (arguments.operands.size() != 2) {
    return Invalid("diff takes two recordings: tracerctl diff BEFORE.tracer AFTER.tracer");
  }
  ASSIGN_OR_RETURN(ProfileSettings settings, ParseProfileSettings(arguments));
  ASSIGN_OR_RETURN(settings.sort, arguments.Choice("sort", {"self", "total"}, "self"));
  ASSIGN_OR_RETURN(const BinarySearch search, BinarySearch::Parse(arguments, true));
  const auto finder = search.empty() ? nullptr : std::make_shared<BinaryFinder>(search);
  const auto load = [&](const std::string& path) {
    return RecordedProfile::Load(path, settings.fold, arguments.Text("event"), finder);
  };
  ASSIGN_OR_RETURN(const RecordedProfile before, load(arguments.operands[0]));
  ASSIGN_OR_RETURN(const RecordedProfile after, load(arguments.operands[1]));
  WarnIfEventsDiffer(before, after);
  RETURN_IF_ERROR(
      WriteOutputs(arguments, DiffFormats(), {&before, &after}, [&](Format format, Output& out) {
        WriteDiff(before.profile, after.profile, settings, format, out);
      }));
  return 0;
}

const Registered<Verb> kDiff(
    {.name = "diff",
     .summary = "compare two recordings or perf.data files, function by function",
     .operands = "BEFORE AFTER",
     .input_files = 2,
     .options = DiffOptions,
     .run = RunDiff,
     .question = Question::kWhatWasRecorded});

}  // namespace
}  // namespace tracerd::inline commands
