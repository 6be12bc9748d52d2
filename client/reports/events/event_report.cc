#include "client/reports/events/event_csv.h"
#include "client/reports/events/event_json.h"
#include "client/reports/events/event_text.h"
#include "client/reports/events/views.h"
#include "client/reports/task_split.h"
#include "lib/formats/perfetto.h"

namespace tracerd::inline reports::inline events {
namespace {

// The session's own, and then those of this command, which may be a later `report`.
StatusOr<TraceOptions> OptionsFor(const ReportRequest& request) {
  std::vector<std::string> names;
  const auto add = [&](const auto& more) { names.insert(names.end(), more.begin(), more.end()); };
  for (const v1::SourceSpec& source : request.spec.sources()) {
    add(source.has_events() ? source.events().options() : source.functions().options());
  }
  add(request.arguments.List("option"));
  return ParseTraceOptions(names);
}

bool HasOnlyEvents(const v1::SessionSpec& spec) {
  return std::ranges::all_of(spec.sources(), [](const v1::SourceSpec& source) {
    return source.has_events() || source.has_functions();
  });
}

StatusOr<std::unique_ptr<Consumer>> MakeEventReport(const ReportRequest& request) {
  ASSIGN_OR_RETURN(const TraceOptions options, OptionsFor(request));
  if (request.format == Format::kPerfetto) return MakePerfettoTrace(request.out);
  // Beside other sources, these may be meant for another report.
  if (HasOnlyEvents(request.spec)) {
    const Arguments& arguments = request.arguments;
    if (!request.by.keys.empty() && request.view != "count")
      return Invalid("--by needs --view count");
    if (arguments.Has("sum") && request.view != "count") return Invalid("--sum needs --view count");
    if (arguments.Has("limit") && request.view != "count" && request.view != "sched") {
      return Invalid("--limit needs --view count or --view sched");
    }
  }
  if (request.view == "count") return MakeCountView(request, kEventType);
  if (request.view == "sched") return MakeSchedView(request);
  if (request.format == Format::kJson) return MakeEventJson(request.out);
  if (request.format == Format::kCsv)
    return MakeEventCsv(request.out, request.spec, request.many_hosts);
  return MakeEventText(request.out, options);
}

const Registered<ReportKind> kEvents({
    .name = "events",
    .sources = {v1::SourceSpec::kEvents, v1::SourceSpec::kFunctions},
    .formats = TableFormats({Format::kPerfetto}),
    .views = {"events", "count", "sched"},
    .by = WithTaskKeys({"comm", kByHost, kByAnyField}),
    .options = JoinOptions({{{"option", 0, "NAME,...",
                              "an ftrace option; see `tracerctl list options`"}},
                            CountOptions()}),
    .make = MakeEventReport,
});

}  // namespace
}  // namespace tracerd::inline reports::inline events
