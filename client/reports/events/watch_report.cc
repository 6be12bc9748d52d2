// Chooses the report on watch sources.
#include "client/cli/terminal.h"
#include "client/reports/events/views.h"
#include "client/reports/events/watch_views.h"
#include "client/reports/fanout.h"
#include "client/reports/task_split.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace tracerd::inline reports::inline events {
namespace {

using Views = std::vector<const WatchView*>;

std::vector<std::string> CommonKeys() {
  return WithTaskKeys({"comm", "pid", "tid", "cpu", kByHost});
}

class LinesAndLatencies : public Fanout {
 public:
  LinesAndLatencies(const ReportRequest& request, const Views& views)
      : lines_(MakeWatchLines(request, views)), latencies_(MakeDiskLatencies(request)) {
    Add(*lines_);
    Add(*latencies_);
  }

 private:
  std::unique_ptr<Consumer> lines_, latencies_;
};

Status CheckField(std::string_view option, const std::string& name,
                  const std::vector<std::string>& known) {
  if (std::ranges::count(known, name) != 0) return OkStatus();
  return Invalid("--{}: '{}' is not one of {}{}", option, Printable(name), fmt::join(known, ", "),
                 DidYouMean(name, known));
}

Status CheckFields(const ReportRequest& request, const Views& views) {
  std::vector<std::string> keys = CommonKeys(), numbers;
  for (const WatchView* view : views) {
    for (const WatchField& field : view->fields) {
      keys.emplace_back(field.name);
      if (field.form <= WatchField::kDuration) numbers.emplace_back(field.name);
    }
  }
  for (const std::string& key : request.by.keys) RETURN_IF_ERROR(CheckField("by", key, keys));
  if (!request.arguments.Has("sum")) return OkStatus();
  return CheckField("sum", request.arguments.Text("sum"), numbers);
}

void NoteUnlistedRequests(const v1::SessionSpec& session) {
  for (const v1::SourceSpec& source : session.sources()) {
    const v1::WatchSpec& spec = source.watch();
    const uint64_t slow_ns = SlowRequestNs(spec.slower_than_ns(), spec.failed());
    if (spec.view() != "disk" || slow_ns <= 1) continue;
    PrintNote(
        fmt::format("these totals are only of the requests that took {} or longer; for all, "
                    "see --view latency, or record with --slower-than 0",
                    FormatDuration(slow_ns)));
  }
}

StatusOr<std::unique_ptr<Consumer>> MakeWatchReport(const ReportRequest& request) {
  Views views;
  bool has_disks = false, has_other_sources = false;
  for (const v1::SourceSpec& source : request.spec.sources()) {
    has_other_sources |= !source.has_watch();
    if (!source.has_watch()) continue;
    ASSIGN_OR_RETURN(const WatchView* view, FindWatchView(source.watch().view()));
    if (std::ranges::count(views, view) == 0) views.push_back(view);
    has_disks |= view->name == "disk" && !source.trigger();
  }
  // Beside other sources, --by and --sum may be meant for another report.
  const bool asks_for_totals =
      !has_other_sources && (!request.by.keys.empty() || request.arguments.Has("sum"));
  if (request.view == "count" || (request.view.empty() && asks_for_totals)) {
    if (!has_other_sources) RETURN_IF_ERROR(CheckFields(request, views));
    if (request.is_recording) NoteUnlistedRequests(request.spec);
    return MakeCountView(request, kWatchType);
  }
  const bool is_only_by_host = request.by.keys == std::vector<std::string>{kByHost};
  if (asks_for_totals && (!is_only_by_host || request.arguments.Has("sum"))) {
    return Invalid("--by and --sum go with --view count");
  }
  if (!has_other_sources && request.arguments.Has("limit")) {
    return Invalid("--limit goes with --by, --sum or --view count");
  }
  if (request.view == "latency") {
    if (has_disks || has_other_sources) return MakeDiskLatencies(request);
    return Invalid("only watch disk has the view latency");
  }
  if (has_disks && request.view.empty() && request.format != Format::kCsv) {
    return std::make_unique<LinesAndLatencies>(request, views);
  }
  return MakeWatchLines(request, views);
}

std::vector<std::string> GroupingKeys() {
  std::vector<std::string> keys = CommonKeys();
  keys.emplace_back(kByAnyField);
  return keys;
}

const Registered<ReportKind> kWatch({.name = "watch",
                                     .sources = {v1::SourceSpec::kWatch},
                                     .formats = TableFormats(),
                                     .views = {"events", "count", "latency"},
                                     .by = GroupingKeys(),
                                     .options = CountOptions(),
                                     .make = MakeWatchReport});

}  // namespace
}  // namespace tracerd::inline reports::inline events
