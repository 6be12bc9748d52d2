// The fold from one published session's rows to its series.
#pragma once

#include "daemon/metrics/series.h"
#include "daemon/source/row_metric.h"
#include "lib/analysis/latency_fold.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline metrics {

class SessionMetrics : public Consumer {
 public:
  // Past `max_series`, new threads, callers and the like share the label value "[other]". Each of
  // the keys in `by` is a label.
  SessionMetrics(std::string session, size_t max_series, const std::vector<std::string>& by = {});

  void OnRows(const Rows& rows) override;
  void OnCleared(const StreamInfo& stream) override;

  void AddTo(Scrape& scrape) const;

 private:
  // Rows of one group.
  void Add(const Rows& rows);
  void AddLatencies(const Rows& rows);
  Labels LabelsOf(const TaskGroup& group) const;
  void AddRows(const RowMetric& metric, const MetricName& name, const Rows& rows);
  void AddCounters(const Rows& rows);
  void AddCalls(const Rows& rows);
  // The first label is always kept.
  double& Total(const MetricName& metric, Labels labels);

  const std::string session_;
  const size_t max_series_;
  std::map<std::pair<const MetricName*, Labels>, double> totals_;
  // For each event, the first counter of that name: one that is named twice must not count twice.
  std::map<std::string, std::pair<uint32_t, uint64_t>> counter_of_event_;
  const TaskGrouper grouper_;
  // Those of the rows that are being added.
  Labels group_labels_;
  std::map<Labels, LatencyFold> latencies_;
  size_t histograms_ = 0;
};

}  // namespace tracerd::inline metrics
