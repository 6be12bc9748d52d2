#include "lib/analysis/counter_fold.h"

#include <charconv>
#include <tuple>
#include <utility>

#include "lib/stream/schema.h"
#include "lib/stream/task_labels.h"

namespace tracerd::inline analysis {
namespace {

uint64_t SaturatingSum(uint64_t a, uint64_t b) { return a + b < a ? UINT64_MAX : a + b; }
uint64_t SaturatingDifference(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

uint64_t EligibleNs(const CounterReading& reading) {
  return SaturatingDifference(reading.enabled_ns, reading.elsewhere_ns);
}

CounterTotal DescribeEvent(const RowSchema& schema) {
  const Properties& properties = schema.proto().properties();
  CounterTotal total{.event = schema.name(),
                     .unit = std::string(FindProperty(properties, "unit")),
                     .unsupported = std::string(FindProperty(properties, "unsupported"))};
  const std::string_view scale = FindProperty(properties, "scale");
  std::from_chars(scale.data(), scale.data() + scale.size(), total.scale);
  return total;
}

CounterFold::Key ForOtherTasks(CounterFold::Key key) {
  key.place.pid = 0;
  if (key.place.tid) key.place.tid = 0;
  key.place.group.assign(key.place.group.size(), kOtherName);
  return key;
}

}  // namespace

std::string_view CounterStatusName(CounterStatus status) {
  constexpr std::string_view kNames[] = {"counted", "scaled", "not_counted", "unsupported"};
  return kNames[static_cast<int>(status)];
}

CounterReading CounterReading::Scaled(uint64_t raw, uint64_t enabled_ns, uint64_t running_ns,
                                      uint64_t elsewhere_ns) {
  CounterReading reading{raw, raw, enabled_ns, running_ns, elsewhere_ns};
  if (reading.status() == CounterStatus::kScaled) {
    const __uint128_t value =
        (__uint128_t{raw} * EligibleNs(reading) + running_ns / 2) / running_ns;
    reading.value = value > UINT64_MAX ? UINT64_MAX : static_cast<uint64_t>(value);
  }
  return reading;
}

CounterStatus CounterReading::status() const {
  if (running_ns == 0)
    return enabled_ns == 0 ? CounterStatus::kCounted : CounterStatus::kNotCounted;
  return running_ns < EligibleNs(*this) ? CounterStatus::kScaled : CounterStatus::kCounted;
}

double CounterReading::coverage() const {
  if (status() == CounterStatus::kCounted) return 1;
  return running_ns == 0 ? 0 : static_cast<double>(running_ns) / EligibleNs(*this);
}

CounterReading& CounterReading::operator+=(const CounterReading& other) {
  return *this = {SaturatingSum(value, other.value), SaturatingSum(raw, other.raw),
                  SaturatingSum(enabled_ns, other.enabled_ns),
                  SaturatingSum(running_ns, other.running_ns),
                  SaturatingSum(elsewhere_ns, other.elsewhere_ns)};
}

CounterReading& CounterReading::operator-=(const CounterReading& other) {
  return *this = {SaturatingDifference(value, other.value), SaturatingDifference(raw, other.raw),
                  SaturatingDifference(enabled_ns, other.enabled_ns),
                  SaturatingDifference(running_ns, other.running_ns),
                  SaturatingDifference(elsewhere_ns, other.elsewhere_ns)};
}

void CounterFold::Add(const Rows& rows, const TaskGrouper& grouper) {
  if (rows.schema.type() != "counter") return;
  // An event that cannot be counted has no fields.
  if (grouper.empty() || rows.schema.Field("value") == kNoField) return Add(rows);
  grouper.ForEachRun(rows,
                     [&](const TaskGroup& group, const Rows& run) { Add(run, group, totals_); });
  const int process = rows.schema.Field(kProcessField);
  for (Rows one = rows; process != kNoField && one.begin < rows.end; ++one.begin) {
    if (rows.value(one.begin, process) != 0) continue;
    one.end = one.begin + 1;
    Add(one, {}, common_);
    for (auto& [key, total] : totals_) {
      const auto common = common_.find({key.stream, key.source, {}, key.index});
      if (common == common_.end()) continue;
      total.elapsed_ns = common->second.elapsed_ns;
      if (common->second.reading.enabled_ns == 0) continue;
      total.reading.enabled_ns = common->second.reading.enabled_ns;
      total.reading.running_ns = common->second.reading.running_ns;
    }
  }
}

void CounterFold::Add(const Rows& rows, const TaskGroup& group,
                      std::map<Key, CounterTotal>& totals) {
  const RowSchema& schema = rows.schema;
  if (schema.type() != "counter") return;
  const int cpu = schema.Field("cpu");
  const int tid = schema.Field("tid");
  const int comm = schema.Field("comm");
  const auto column = [&](std::string_view name) { return rows.column(schema.Field(name)); };
  const uint64_t* pids = column("pid");
  const uint64_t* values = column("value");
  const uint64_t* raws = column("raw");
  const uint64_t* enabled_ns = column("enabled_ns");
  const uint64_t* running_ns = column("running_ns");
  const uint64_t* elsewhere_ns = column("elsewhere_ns");
  const uint64_t* elapsed_ns = column("elapsed_ns");

  Key key{.stream = rows.segment.stream().index,
          .source = rows.segment.source(),
          .place = {.group = group},
          .index = FindNumber(schema.proto().properties(), "index").value_or(0)};
  for (size_t row = rows.begin; row < rows.end; ++row) {
    if (cpu != kNoField) key.place.cpu = rows.value(row, cpu);
    if (tid != kNoField) key.place.tid = rows.value(row, tid);
    key.place.pid = pids[row];
    const bool is_other =
        (tid != kNoField || !group.empty()) && !totals.contains(key) && !room_.Take();
    const auto [entry, is_new] = totals.try_emplace(is_other ? ForOtherTasks(key) : key);
    CounterTotal& total = entry->second;
    if (is_new) total = DescribeEvent(schema);
    total.comm = is_other ? kOtherName : rows.text(row, comm);
    total.reading += {values[row], raws[row], enabled_ns[row], running_ns[row], elsewhere_ns[row]};
    if (is_other && std::exchange(total.merged_at_ns, rows.time_ns(row)) == rows.time_ns(row)) {
      continue;
    }
    total.elapsed_ns = SaturatingSum(total.elapsed_ns, elapsed_ns[row]);
  }
}

void CounterFold::ClearStream(size_t stream) {
  for (auto* totals : {&totals_, &common_}) {
    std::erase_if(*totals, [&](const auto& entry) { return entry.first.stream == stream; });
  }
  room_.Clear();
  std::ignore = room_.Take(totals_.size());
}

}  // namespace tracerd::inline analysis
