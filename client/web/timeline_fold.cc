#include "client/web/timeline_fold.h"

#include "lib/analysis/cpu_time.h"
#include "lib/base/text.h"
#include "lib/stream/past_usage.h"
#include "lib/stream/schema.h"
#include "lib/stream/usage_rows.h"
#include "lib/stream/watch_views.h"

namespace tracerd::inline web {

std::vector<RowMetric> MetricsOf(const RowSchema& schema) {
  using enum Metric;
  if (schema.type() == kProcessUsageType) {
    return {{kRunqueue, "runqueue_ns"}, {kMemory, "resident_bytes"}};
  }
  if (schema.type() == kCgroupUsageType) {
    if (FindProperty(schema.proto().properties(), "pressure") != "1") {
      return {{kThrottled, "throttled_ns"}};
    }
    std::vector<RowMetric> metrics = {{kThrottled, "throttled_ns"},
                                      {kCpuPressure, "cpu_stall_ns"},
                                      {kMemoryPressure, "memory_stall_ns"},
                                      {kIoPressure, "io_stall_ns"}};
    if (schema.name() == kPastUsageName) {
      metrics.insert(metrics.end(), {{kRunqueue, "runqueue_ns"}, {kMemory, "memory_bytes"}});
    }
    return metrics;
  }
  if (schema.type() == kWatchType && schema.name() == "exec") return {{kStarts}};
  if (schema.type() == kWatchType && schema.name() == "exit") return {{kExits}};
  return {};
}

TimelineFold::TimelineFold(const Query& query, const Survey& survey, Timeline& timeline)
    : sorter_(query.only, timeline.by, survey),
      event_(survey.EventNamed(query.event)),
      timeline_(timeline) {
  timeline.sampled = event_.words;
  timeline.event = event_.name;
  timeline.events.clear();
  for (const Survey::Event& event : survey.events) timeline.events.push_back(event.name);
  timeline.lowers = survey.metrics;
  // A cgroup's accounts belong to no one process.
  if (!sorter_.looks_at_processes()) return;
  using enum Metric;
  for (const Metric metric : {kThrottled, kCpuPressure, kMemoryPressure, kIoPressure}) {
    timeline.lowers.erase(metric);
  }
  for (const auto& [index, stream] : survey.streams) {
    if (!HasPastUsage(stream.header.spec())) continue;
    for (const Metric metric : {kRunqueue, kMemory}) timeline.lowers.erase(metric);
  }
}

void TimelineFold::OnRows(const Rows& rows) {
  const RowSchema& schema = rows.schema;
  if (schema.type() == "sample" && Printable(schema.name()) == event_.name) AddSamples(rows);
  if (schema.type() == kWatchType && schema.name() == "oom_kill") AddOomKills(rows);
  // Those rows are of no process, so they would make a group of their own.
  if (schema.type() == kCgroupUsageType && schema.name() == kPastUsageName &&
      sorter_.looks_at_processes())
    return;
  for (const RowMetric& metric : MetricsOf(schema)) AddMetric(rows, metric);
}

void TimelineFold::AddSamples(const Rows& rows) {
  const v1::Header& header = rows.segment.stream().header;
  const uint64_t* periods = rows.column(rows.schema.Field("period"));
  const bool is_wait = HoldsWaits(rows.schema);
  const IdleSamples idle(rows);
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const WallRange time = TimeOfSample(header, rows.time_ns(row), periods[row], is_wait);
    if (time.Within(timeline_.grid.all()).empty()) continue;
    const IdleSamples::Kind idleness = idle.KindOf(row);
    if (idleness == IdleSamples::kWaiting) continue;
    if (const std::string* group = sorter_.GroupOf(rows, row, idle.NameOf(row, idleness))) {
      timeline_.AddToGroup(*group, Metric::kSampled, time, periods[row] * event_.scale);
    }
  }
}

void TimelineFold::AddMetric(const Rows& rows, const RowMetric& metric) {
  const v1::Header& header = rows.segment.stream().header;
  const bool is_reading = !metric.field.empty();
  const int comm = rows.schema.Field("comm");
  const uint64_t* elapsed = rows.column(rows.schema.Field("elapsed_ns"));
  const uint64_t* amounts = rows.column(rows.schema.Field(metric.field));
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const WallRange time = TimeOfSample(header, rows.time_ns(row), elapsed[row], is_reading);
    double amount = is_reading ? amounts[row] : 1;
    if (metric.metric == Metric::kMemory) amount *= elapsed[row];
    if (amount == 0 || time.Within(timeline_.grid.all()).empty()) continue;
    if (const std::string* group = sorter_.GroupOf(rows, row, rows.text(row, comm))) {
      timeline_.AddToGroup(*group, metric.metric, time, amount);
    }
  }
}

void TimelineFold::AddOomKills(const Rows& rows) {
  const StreamInfo& stream = rows.segment.stream();
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const std::string_view comm = rows.text(row, rows.schema.Field("comm"));
    if (sorter_.GroupOf(rows, row, comm) == nullptr) continue;
    timeline_.MarkOomKill(WallNs(stream.header, rows.time_ns(row)), stream.host, comm,
                          rows.value(row, rows.schema.Field("pid")),
                          rows.segment.labels(rows.value(row, LabelsField(rows.schema))).unit());
  }
}

}  // namespace tracerd::inline web
