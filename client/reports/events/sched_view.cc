#include "client/cli/terminal.h"
#include "client/reports/events/views.h"
#include "client/reports/header_check.h"
#include "lib/analysis/scheduling.h"
#include "lib/base/units.h"
#include "lib/formats/csv.h"
#include "lib/formats/json.h"
#include "lib/formats/text_table.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/schema.h"
#include "lib/stream/target_side.h"

namespace tracerd::inline reports::inline events {
namespace {

using Threads = std::span<const ThreadSchedule>;

constexpr size_t kWakersInText = 3;
constexpr size_t kWakersInJson = 10;

// p50, p99 and the maximum; nothing for a thread that was never seen to wait.
std::array<std::optional<uint64_t>, 3> Delays(const ThreadSchedule& thread) {
  const Histogram& delays = thread.delays_ns;
  if (delays.count() == 0) return {};
  return {delays.Percentile(50), delays.Percentile(99), delays.max()};
}
constexpr std::string_view kDelayKeys[] = {"delay_p50_ns", "delay_p99_ns", "delay_max_ns"};

std::string WakersText(const ThreadSchedule& thread) {
  std::string text;
  for (const Waker& waker : thread.TopWakers(kWakersInText)) {
    text += fmt::format("{}{}{} ({})", text.empty() ? "" : ", ", waker.comm,
                        waker.tid == 0 ? "" : fmt::format("-{}", waker.tid), waker.count);
  }
  return text;
}

void WriteText(Output& out, Threads threads, bool many_hosts) {
  std::vector<TextTable::Column> columns;
  if (many_hosts) columns.push_back({"HOST"});
  columns.push_back({"THREAD"});
  for (const char* title :
       {"TID", "RUN", "WAIT", "SWITCHES", "PREEMPTED", "WAKEUPS", "DELAY P50", "P99", "MAX"}) {
    columns.push_back({title, TextTable::kRight});
  }
  columns.push_back({"WOKEN BY"});
  TextTable table(std::move(columns));
  for (const ThreadSchedule& thread : threads) {
    std::vector<std::string> cells = {thread.comm,
                                      std::to_string(thread.tid),
                                      FormatDuration(thread.run_ns),
                                      FormatDuration(thread.wait_ns),
                                      FormatCount(thread.switches),
                                      FormatCount(thread.preemptions),
                                      FormatCount(thread.wakeups)};
    if (many_hosts) cells.insert(cells.begin(), thread.stream->host);
    for (const auto& delay : Delays(thread)) cells.push_back(delay ? FormatDuration(*delay) : "-");
    cells.push_back(WakersText(thread));
    table.AddRow(std::move(cells));
  }
  table.Write(out);
}

void WriteJson(Output& out, Threads threads) {
  for (const ThreadSchedule& thread : threads) {
    JsonWriter json(out);
    json.BeginLine("sched_thread", *thread.stream).Key("pid").NumberIf(thread.pid != 0, thread.pid);
    json.Key("tid").Number(thread.tid).Key("comm").String(thread.comm);
    json.Key("run_ns").Number(thread.run_ns).Key("wait_ns").Number(thread.wait_ns);
    json.Key("switches").Number(thread.switches);
    json.Key("preemptions").Number(thread.preemptions);
    json.Key("wakeups").Number(thread.wakeups);
    for (size_t i = 0; const auto& delay : Delays(thread)) {
      json.Key(kDelayKeys[i++]);
      delay ? json.Number(*delay) : json.Null();
    }
    json.Key("wakers").BeginArray();
    for (const Waker& waker : thread.TopWakers(kWakersInJson)) {
      json.BeginObject().Key("comm").String(waker.comm).Key("tid").Number(waker.tid);
      json.Key("count").Number(waker.count).EndObject();
    }
    json.EndArray().EndLine();
  }
}

void WriteCsv(Output& out, Threads threads, bool many_hosts) {
  CsvWriter csv(out);
  if (many_hosts) csv.Text("host");
  csv.Texts({"pid", "tid", "comm", "run_ns", "switches", "preemptions", "wakeups"});
  for (const std::string_view key : kDelayKeys) csv.Text(key);
  csv.Texts({"wakers", "wait_ns"}).EndRow();
  for (const ThreadSchedule& thread : threads) {
    if (many_hosts) csv.Text(thread.stream->host);
    csv.NumberIf(thread.pid != 0, thread.pid);
    csv.Number(thread.tid).Text(thread.comm).Number(thread.run_ns).Number(thread.switches);
    csv.Number(thread.preemptions).Number(thread.wakeups);
    for (const auto& delay : Delays(thread)) delay ? csv.Number(*delay) : csv.Empty();
    csv.Text(WakersText(thread)).Number(thread.wait_ns).EndRow();
  }
}

class SchedView : public Scheduling {
 public:
  SchedView(const ReportRequest& request, uint64_t limit)
      : Scheduling(request.arguments.Has("since") || request.arguments.Has("until")),
        out_(request.out),
        format_(request.format),
        many_hosts_(request.many_hosts),
        limit_(limit) {}

  Status Finish() override {
    RETURN_IF_ERROR(Scheduling::Finish());
    if (!saw_switches()) {
      PrintNote(
          "--view sched needs sched:sched_switch events, and none came: they were not traced, or "
          "each thread slept or kept its CPU all the time");
    }
    const Threads shown(threads().data(), std::min<uint64_t>(threads().size(), limit_));
    if (format_ == Format::kJson) {
      WriteJson(out_, shown);
    } else if (format_ == Format::kCsv) {
      WriteCsv(out_, shown, many_hosts_);
    } else {
      WriteText(out_, shown, many_hosts_);
      if (shown.size() < threads().size()) {
        out_.Print("({} more threads)\n", threads().size() - shown.size());
      }
    }
    return OkStatus();
  }

 private:
  Output& out_;
  Format format_;
  bool many_hosts_;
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
