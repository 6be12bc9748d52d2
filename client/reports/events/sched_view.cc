#include <span>

#include "client/cli/terminal.h"
#include "client/reports/events/views.h"
#include "client/reports/header_check.h"
#include "lib/analysis/scheduling.h"
#include "lib/formats/result_writer.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/schema.h"
#include "lib/stream/target_side.h"

namespace tracerd::inline reports::inline events {
namespace {

constexpr size_t kWakersInText = 3;
constexpr size_t kWakersInJson = 10;

std::string WakersText(const ThreadSchedule& thread) {
  std::string text;
  for (const Waker& waker : thread.TopWakers(kWakersInText)) {
    text += fmt::format("{}{}{} ({})", text.empty() ? "" : ", ", waker.comm,
                        waker.tid == 0 ? "" : fmt::format("-{}", waker.tid), waker.count);
  }
  return text;
}

ResultShape Shape(bool many_hosts) {
  using enum Style;
  // In CSV wait_ns comes last, since programs may read the older columns by position.
  return {.type = "sched_thread",
          .columns = {InCsvIf(many_hosts, "host"), "pid", "tid", "comm", "run_ns",
                      JsonOnly("wait_ns"), "switches", "preemptions", "wakeups", "delay_p50_ns",
                      "delay_p99_ns", "delay_max_ns", "wakers", CsvOnly("wait_ns")},
          .table = {{"host", many_hosts ? "HOST" : ""},
                    {"comm", "THREAD"},
                    {"tid", "TID", kRight},
                    {"run_ns", "RUN", kDuration},
                    {"wait_ns", "WAIT", kDuration},
                    {"switches", "SWITCHES", kCount},
                    {"preemptions", "PREEMPTED", kCount},
                    {"wakeups", "WAKEUPS", kCount},
                    {"delay_p50_ns", "DELAY P50", kDuration},
                    {"delay_p99_ns", "P99", kDuration},
                    {"delay_max_ns", "MAX", kDuration},
                    {"wakers", "WOKEN BY"}}};
}

void AddRow(const ThreadSchedule& thread, ResultWriter& result) {
  result.Put(NonEmpty(thread.stream->host), NullUnless(thread.pid != 0, thread.pid), thread.tid,
             thread.comm, thread.run_ns, thread.wait_ns, thread.switches, thread.preemptions,
             thread.wakeups);
  const Histogram& delays = thread.delays_ns;
  for (const uint64_t delay_ns : {delays.Percentile(50), delays.Percentile(99), delays.max()})
    result.Put(NullUnless(delays.count() != 0, delay_ns));
  const auto write_wakers = [&](JsonWriter& json) {
    json.BeginArray();
    for (const Waker& waker : thread.TopWakers(kWakersInJson)) {
      json.BeginObject().Key("comm").String(waker.comm).Key("tid").Number(waker.tid);
      json.Key("count").Number(waker.count).EndObject();
    }
    json.EndArray();
  };
  result.Row(Nested{write_wakers, WakersText(thread)}, thread.wait_ns);
}

class SchedView : public Scheduling {
 public:
  SchedView(const ReportRequest& request, uint64_t limit)
      : Scheduling(request.arguments.Has("since") || request.arguments.Has("until")),
        result_(request.out, request.format, Shape(request.many_hosts)),
        limit_(limit) {}

  Status Finish() override {
    RETURN_IF_ERROR(Scheduling::Finish());
    if (!saw_switches()) {
      PrintNote(
          "--view sched needs sched:sched_switch events, and none came: they were not traced, or "
          "each thread slept or kept its CPU all the time");
    }
    const size_t shown = std::min<uint64_t>(threads().size(), limit_);
    result_.WriteHeader();
    for (const ThreadSchedule& thread : std::span(threads()).first(shown)) AddRow(thread, result_);
    const size_t more = threads().size() - shown;
    result_.EndTable(more == 0 ? "" : fmt::format("({} more threads)\n", more));
    return OkStatus();
  }

 private:
  ResultWriter result_;
  uint64_t limit_;
};

// A perf event on some tasks fires only while they run, which tells neither a run nor a wait.
Status CheckSeesSwitchesIn(const Arguments& arguments, const v1::Header& header) {
  if (arguments.Text("view") != "sched" || CoversEveryTask(header.spec().target()))
    return OkStatus();
  for (int i = 0; i < std::min(header.spec().sources_size(), header.grants_size()); ++i) {
    const Properties& granted = header.grants(i).properties();
    if (!header.spec().sources(i).has_events()) continue;
    if (FindProperty(granted, "method") != "perf" || FindNumber(granted, kSeesBothSidesProperty))
      return OkStatus();
  }
  if (std::ranges::none_of(header.spec().sources(), &v1::SourceSpec::has_events)) return OkStatus();
  return Unsupported(
      "--view sched needs the switches to the target's threads, and this session does not see "
      "them; "
      "trace only the scheduler's events, without --user-stack, or give -G, --unit or -a");
}

const Registered<HeaderCheck> kSwitchCheck({.check = CheckSeesSwitchesIn});

}  // namespace

StatusOr<std::unique_ptr<Consumer>> MakeSchedView(const ReportRequest& request) {
  ASSIGN_OR_RETURN(const uint64_t limit, request.arguments.Number("limit", UINT64_MAX));
  if (!request.spec.target().cpus().empty())
    PrintNote("with -C, a thread that moves to another CPU seems to wait until it is back");
  return std::make_unique<SchedView>(request, limit);
}

}  // namespace tracerd::inline reports::inline events
