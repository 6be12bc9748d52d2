// The report on usage: the totals of each process, or of each unit and container.
#include <algorithm>

#include "client/reports/task_split.h"
#include "lib/analysis/usage_fold.h"
#include "lib/base/units.h"
#include "lib/formats/json_labels.h"
#include "lib/stream/usage_rows.h"

namespace tracerd::inline reports::inline usage {
namespace {

template <typename Map>
std::vector<const typename Map::value_type*> BusiestFirst(const Map& map) {
  std::vector<const typename Map::value_type*> entries;
  for (const auto& entry : map) entries.push_back(&entry);
  std::ranges::stable_sort(entries, std::greater(), [](auto* one) { return one->second.cpu_ns; });
  return entries;
}

ResultShape ProcessShape() {
  return {.type = std::string(kProcessUsageType),
          .columns = {"host", "pid", "comm", "cpu_ns", "runqueue_ns", "elapsed_ns", "threads",
                      "resident_bytes", CsvOnly("user"), CsvOnly("workload"), JsonOnly("labels")},
          .table = {{"cpu_ns", "CPU", Style::kDuration},
                    {"runqueue_ns", "WAIT", Style::kDuration},
                    {"resident_bytes", "MEMORY", Style::kRight},
                    {"threads", "THREADS", Style::kCount},
                    Optional("host", "HOST"),
                    {"pid", "PID", Style::kRight},
                    {"user", "USER"},
                    {"comm", "COMMAND"},
                    {"workload", "WORKLOAD"}}};
}

ResultShape WorkloadShape() {
  return {.type = "workload_usage",
          .columns = {"host", "workload", "cpu_ns", "throttled_ns", "cpu_stall_ns",
                      "memory_stall_ns", "io_stall_ns", "elapsed_ns"},
          .table = {{"cpu_ns", "CPU", Style::kDuration},
                    {"throttled_ns", "THROTTLED", Style::kDuration},
                    {"cpu_stall_ns", "CPU STALL", Style::kDuration},
                    {"memory_stall_ns", "MEMORY STALL", Style::kDuration},
                    {"io_stall_ns", "I/O STALL", Style::kDuration},
                    Optional("host", "HOST"),
                    {"workload", "WORKLOAD"}}};
}

class UsageReport final : public Consumer {
 public:
  explicit UsageReport(const ReportRequest& request)
      : of_workloads_(request.view == "workloads"),
        result_(request.out, request.format, of_workloads_ ? WorkloadShape() : ProcessShape()) {}

  void OnHeader(const StreamInfo& /*stream*/) override { result_.WriteHeader(); }
  void OnRows(const Rows& rows) override { by_host_[rows.segment.stream().host].Add(rows); }
  void OnCleared(const StreamInfo& stream) override { by_host_.erase(stream.host); }

  Status Finish() override {
    for (const auto& [host, fold] : by_host_) {
      of_workloads_ ? AddWorkloads(host, fold) : AddProcesses(host, fold);
    }
    result_.EndTable();
    return OkStatus();
  }

 private:
  void AddProcesses(const std::string& host, const UsageFold& fold) {
    for (const auto* entry : BusiestFirst(fold.processes)) {
      const ProcessUsage& process = entry->second;
      if (result_.is_text() && process.cpu_ns == 0) break;
      result_.Row(NonEmpty(host), entry->first, process.comm, process.cpu_ns, process.runqueue_ns,
                  fold.elapsed_ns, process.thread_count,
                  ShownAs{process.resident_bytes, FormatSize(process.resident_bytes)},
                  process.labels.user(), WorkloadName(process.labels),
                  Nested{[&](JsonWriter& json) { WriteLabels(process.labels, json); }});
    }
  }

  void AddWorkloads(const std::string& host, const UsageFold& fold) {
    for (const auto* entry : BusiestFirst(fold.workloads)) {
      const WorkloadUsage& usage = entry->second;
      result_.Row(NonEmpty(host), entry->first, usage.cpu_ns, usage.throttled_ns,
                  NullUnless(usage.has_pressure, usage.cpu_stall_ns),
                  NullUnless(usage.has_pressure, usage.memory_stall_ns),
                  NullUnless(usage.has_pressure, usage.io_stall_ns), fold.elapsed_ns);
    }
  }

  const bool of_workloads_;
  ResultWriter result_;
  std::map<std::string, UsageFold> by_host_;
};

StatusOr<std::unique_ptr<Consumer>> MakeReport(const ReportRequest& request) {
  if (request.view == "workloads" && !TaskGrouper(request.by.keys).empty()) {
    return Invalid("--view workloads is by unit and container already; leave out --by");
  }
  return std::make_unique<UsageReport>(request);
}

const Registered<ReportKind> kUsage({.name = "usage",
                                     .sources = {v1::SourceSpec::kUsage},
                                     .formats = TableFormats(),
                                     .views = {"processes", "workloads"},
                                     .by = WithTaskKeys({}),
                                     .make = SplitByTask({std::string(kProcessUsageType)},
                                                         MakeReport)});

}  // namespace
}  // namespace tracerd::inline reports::inline usage
