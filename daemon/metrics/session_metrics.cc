#include "daemon/metrics/session_metrics.h"

#include "daemon/source/row_metric.h"
#include "lib/analysis/counter_fold.h"
#include "lib/analysis/cpu_time.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline metrics {
namespace {

constexpr MetricName kCounted = {
    "tracerd_counted_total", MetricName::kCounter,
    "A counter's value, scaled where it was multiplexed; clocks are in nanoseconds."};
constexpr MetricName kSamples = {"tracerd_samples_total", MetricName::kCounter,
                                 "Samples delivered, but for those of idle CPUs."};
constexpr MetricName kCalls = {"tracerd_calls_total", MetricName::kCounter, "Calls of a function."};
constexpr MetricName kLatency = {"tracerd_latency_seconds", MetricName::kHistogram,
                                 "How long a function's calls took."};
constexpr MetricName kUnfinished = {"tracerd_unfinished_calls_total", MetricName::kCounter,
                                    "Timed calls that never returned."};

// One for each RowMetric, in their order.
const std::vector<MetricName>& RowMetricNames() {
  static const auto* const names = [] {
    auto* all = new std::vector<MetricName>;
    for (const RowMetric& metric : Registered<RowMetric>::All()) {
      all->push_back({metric.name, MetricName::kCounter, metric.help});
    }
    return all;
  }();
  return *names;
}

}  // namespace

SessionMetrics::SessionMetrics(std::string session, size_t max_series,
                               const std::vector<std::string>& by)
    : session_(std::move(session)), max_series_(max_series), grouper_(by) {}

Labels SessionMetrics::LabelsOf(const TaskGroup& group) const {
  Labels labels;
  for (size_t i = 0; i < group.size(); ++i) {
    const std::string& key = grouper_.keys()[i];
    const size_t slash = key == "pod" ? group[i].find('/') : std::string::npos;
    if (key == "pod") {
      labels.emplace_back("namespace", slash == std::string::npos ? "" : group[i].substr(0, slash));
    }
    labels.emplace_back(key, group[i].substr(slash + 1));
  }
  return labels;
}

double& SessionMetrics::Total(const MetricName& metric, Labels labels) {
  labels.insert(labels.end(), group_labels_.begin(), group_labels_.end());
  if (const auto known = totals_.find({&metric, labels}); known != totals_.end())
    return known->second;
  for (size_t i = 1; totals_.size() >= max_series_ && i < labels.size(); ++i)
    labels[i].second = kOtherName;
  return totals_[{&metric, std::move(labels)}];
}

void SessionMetrics::OnRows(const Rows& rows) {
  group_labels_.clear();
  if (grouper_.empty() || LabelsField(rows.schema) == kNoField) return Add(rows);
  grouper_.ForEachRun(rows, [this](const TaskGroup& group, const Rows& run) {
    group_labels_ = LabelsOf(group);
    Add(run);
  });
}

void SessionMetrics::AddLatencies(const Rows& rows) {
  const size_t most = std::max<size_t>(max_series_ / (kSeriesPerHistogram + 1), 1);
  Labels labels = group_labels_;
  if (histograms_ >= most && !latencies_.contains(labels)) {
    for (auto& [name, value] : labels) value = kOtherName;
  }
  LatencyFold& fold =
      latencies_.try_emplace(labels, LatencyFold::Options{.max_series = most}).first->second;
  histograms_ -= fold.series().size();
  fold.OnRows(rows);
  histograms_ += fold.series().size();
}

void SessionMetrics::Add(const Rows& rows) {
  const std::string& type = rows.schema.type();
  for (size_t i = 0; const RowMetric& metric : Registered<RowMetric>::All()) {
    if (metric.row_type == type) AddRows(metric, RowMetricNames()[i], rows);
    ++i;
  }
  if (type == "sample") {
    double& total = Total(kSamples, {{"event", rows.schema.name()}});
    const IdleSamples idle(rows);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      if (idle.KindOf(row) != IdleSamples::kWaiting) ++total;
    }
  } else if (type == "counter") {
    AddCounters(rows);
  } else if (type == "call_count") {
    AddCalls(rows);
  } else if (type == kHistogramRows || type == kDiskHistogramRows) {
    AddLatencies(rows);
  }
}

void SessionMetrics::AddRows(const RowMetric& metric, const MetricName& name, const Rows& rows) {
  const auto total = [&](std::string_view label) -> double& {
    return Total(name, {{std::string(metric.label), std::string(label)}});
  };
  if (metric.label_field.empty() && metric.value_field.empty()) {
    total(rows.schema.name()) += static_cast<double>(rows.end - rows.begin);
    return;
  }
  const int label = rows.schema.Field(metric.label_field);
  const int value = rows.schema.Field(metric.value_field);
  if (value == kNoField && !metric.value_field.empty()) return;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    total(label == kNoField ? rows.schema.name() : rows.text(row, label)) +=
        value == kNoField ? 1 : static_cast<double>(rows.value(row, value)) * metric.scale;
  }
}

void SessionMetrics::AddCounters(const Rows& rows) {
  CounterFold interval;
  interval.Add(rows);
  for (const auto& [key, total] : interval.totals()) {
    const std::pair counter(key.source, key.index);
    // An event that was not counted has no series, and never one that reads 0.
    if (!total.has_value() ||
        counter_of_event_.emplace(total.event, counter).first->second != counter)
      continue;
    Labels labels = {{"event", total.event}};
    if (key.place.cpu) labels.emplace_back("cpu", std::to_string(*key.place.cpu));
    // By name and not by id, of which there would be no end.
    if (key.place.tid) labels.emplace_back("comm", total.comm);
    Total(kCounted, std::move(labels)) += static_cast<double>(total.reading.value) * total.scale;
  }
}

void SessionMetrics::AddCalls(const Rows& rows) {
  const int function = rows.schema.Field("function");
  const int count = rows.schema.Field("count");
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const std::string name = FrameName(rows.segment, rows.segment.frame(rows.value(row, function)));
    Total(kCalls, {{"function", name}}) += static_cast<double>(rows.value(row, count));
  }
}

void SessionMetrics::OnCleared(const StreamInfo& /*stream*/) {
  totals_.clear();
  latencies_.clear();
  histograms_ = 0;
}

void SessionMetrics::AddTo(Scrape& scrape) const {
  for (const auto& [key, total] : totals_) {
    Labels labels = key.second;
    labels.emplace(labels.begin(), "session", session_);
    scrape.Add(*key.first, labels, total);
  }
  for (const auto& [group, fold] : latencies_) {
    for (const auto& [key, latencies] : fold.series()) {
      Labels labels = {{"session", session_}, {"function", key.function}};
      if (!key.by.empty()) labels.emplace_back(key.by, key.group);
      labels.insert(labels.end(), group.begin(), group.end());
      scrape.Add(kLatency, labels, latencies.durations_ns);
      scrape.Add(kUnfinished, labels, static_cast<double>(latencies.unfinished));
    }
  }
}

}  // namespace tracerd::inline metrics
