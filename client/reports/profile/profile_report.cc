// The reports on samples: picks the view or the export, and writes it when the streams end.
#include <algorithm>

#include "client/cli/terminal.h"
#include "client/reports/profile/views.h"
#include "client/reports/report.h"
#include "client/reports/symbols/later_names.h"
#include "client/reports/task_split.h"
#include "lib/formats/flame_graph.h"
#include "lib/formats/flame_svg.h"
#include "lib/formats/folded.h"
#include "lib/formats/gmon.h"
#include "lib/formats/pprof.h"

namespace tracerd::inline reports::inline profile {
namespace {

const ProfileView& ViewNamed(std::string_view name) {
  if (name == "callers") return kCallersView;
  if (name == "tree") return kTreeView;
  if (name == "images") return kImagesView;
  if (name == "processes") return kProcessesView;
  if (name == "threads") return kThreadsView;
  return kFlatView;
}

Status ExportGmon(std::span<const Profile> profiles, Output& out) {
  // Those of time on CPU come first.
  const Profile& profile = profiles.front();
  const std::optional<ModuleId> image = MainImage(profile);
  if (!image) return Failed("there are no samples or calls to write for gprof");
  if (profiles.size() > 1) {
    PrintNote("gmon holds one profile, so it has only " + Printable(profile.Describe()));
  }
  PrintNote(fmt::format("gmon holds one image, here {}; --image picks another{}",
                        Printable(profile.table->module(*image).path()),
                        profile.calls.empty() ? ". Its calls are numbers of samples: "
                                                "`tracerctl calls --profile` counts them"
                                              : ""));
  WriteGmon(profile, *image, out);
  return OkStatus();
}

class ProfileReport : public ProfileFold {
 public:
  ProfileReport(const ReportRequest& request, ProfileSettings settings)
      : ProfileFold(settings.fold),
        settings_(std::move(settings)),
        view_(settings_.fold.grouper.empty() ? ViewNamed(request.view) : kTaskGroupsView),
        format_(request.format),
        out_(request.out) {}

  Status Finish() override {
    RETURN_IF_ERROR(status());
    const std::vector<Profile> profiles = Profiles();
    const Inlining inlining = settings_.inlining.value_or(Inlining::kShow);
    if (format_ == Format::kGmon) return ExportGmon(profiles, out_);
    if (format_ == Format::kFolded) {
      WriteFolded(profiles, inlining, out_);
    } else if (format_ == Format::kHtml) {
      WriteFlameGraph(profiles, {settings_.title, inlining, settings_.invert}, out_);
    } else if (format_ == Format::kSvg) {
      WriteFlameSvg(profiles, {settings_.title, inlining, settings_.invert}, out_);
    } else if (format_ == Format::kPprof) {
      ASSIGN_OR_RETURN(const std::string bytes, EncodePprof(profiles, inlining));
      out_.Append(bytes);
    } else {
      view_.write(profiles, settings_, format_, out_);
    }
    return OkStatus();
  }

 private:
  ProfileSettings settings_;
  const ProfileView& view_;
  Format format_;
  Output& out_;
};

// Beside other sources, a value of --sort may be meant for another report.
StatusOr<std::string> SortKey(const ReportRequest& request) {
  StatusOr<std::string> choice = request.arguments.Choice("sort", {"self", "total", "calls"});
  const bool only_samples =
      std::ranges::all_of(request.spec.sources(), &v1::SourceSpec::has_samples);
  return choice.ok() || only_samples ? choice : std::string();
}

bool IsOffCpu(const v1::SourceSpec& source) {
  return source.samples().off_cpu() || source.samples().wall();
}

StatusOr<std::unique_ptr<Consumer>> MakeWriter(const ReportRequest& request) {
  ASSIGN_OR_RETURN(ProfileSettings settings, ParseProfileSettings(request.arguments));
  ASSIGN_OR_RETURN(const std::string sort, SortKey(request));
  if (request.format == Format::kGmon && std::ranges::all_of(request.spec.sources(), IsOffCpu)) {
    return Invalid("gprof cannot show time off CPU; use -o FILE.html or -o FILE.pprof");
  }
  if (!sort.empty()) settings.sort = sort;
  settings.fold.by_host = request.by.by_host();
  settings.fold.by_thread =
      ViewNamed(request.view).needs_threads || request.format == Format::kPprof;

  const bool has_views = std::ranges::count(TableFormats(), request.format) != 0;
  settings.fold.by_labels = request.format == Format::kPprof;
  // With a view, each group has a report of its own.
  if (request.view.empty() || !has_views) settings.fold.grouper = TaskGrouper(request.by.keys);
  if (request.view.empty() ? request.format == Format::kJson && settings.fold.grouper.empty()
                           : request.view == "samples" && has_views) {
    return MakeSamplesView(settings.fold.filter, request.format, request.out);
  }
  return std::make_unique<ProfileReport>(request, std::move(settings));
}

StatusOr<std::unique_ptr<Consumer>> MakeProfileReport(const ReportRequest& request) {
  const bool has_view =
      !request.view.empty() && std::ranges::count(TableFormats(), request.format) != 0;
  ASSIGN_OR_RETURN(std::unique_ptr<Consumer> writer,
                   has_view ? SplitByTask({"sample"}, MakeWriter)(request) : MakeWriter(request));
  ASSIGN_OR_RETURN(BinarySearch search,
                   BinarySearch::Parse(request.arguments, request.is_recording));
  if (search.empty()) return writer;
  return WithLaterNames(std::make_shared<BinaryFinder>(std::move(search)), std::move(writer));
}

std::vector<Option> ProfileReportOptions() {
  return JoinOptions(
      {SelectionOptions(),
       StackOptions(),
       BinarySearch::Options(),
       {{"sort", 0, "KEY", "order a flat profile by self (default), total or calls"}}});
}

const Registered<ReportKind> kProfileReport(
    {.name = "profile",
     .sources = {v1::SourceSpec::kSamples},
     .formats = TableFormats({Format::kFolded, Format::kHtml, Format::kSvg, Format::kPprof}),
     .views = {"flat", "callers", "tree", "images", "processes", "threads", "samples"},
     .by = WithTaskKeys({kByHost}),
     .options = ProfileReportOptions(),
     .make = MakeProfileReport});

// Apart, since gprof also reads call counts that come without samples.
const Registered<ReportKind> kGmonReport({.name = "gmon",
                                          .sources = {v1::SourceSpec::kSamples,
                                                      v1::SourceSpec::kCalls},
                                          .formats = {Format::kGmon},
                                          .options = SelectionOptions(),
                                          .make = MakeProfileReport});

}  // namespace
}  // namespace tracerd::inline reports::inline profile
