// Adds rows of samples, usage and watched events to a timeline.
#pragma once

#include <string_view>
#include <vector>

#include "client/web/task_sorter.h"
#include "client/web/timeline.h"

namespace tracerd::inline web {

struct RowMetric {
  Metric metric;
  // Empty: each row counts as one.
  std::string_view field;
};
// What rows of this schema give to the lower chart.
std::vector<RowMetric> MetricsOf(const RowSchema& schema);

// Keeps references to its arguments. The timeline's grid and `by` must be set.
class TimelineFold : public Consumer {
 public:
  TimelineFold(const Query& query, const Survey& survey, Timeline& timeline);

  void OnRows(const Rows& rows) override;

 private:
  void AddSamples(const Rows& rows);
  void AddMetric(const Rows& rows, const RowMetric& metric);
  void AddOomKills(const Rows& rows);

  const TaskSorter sorter_;
  const Survey::Event& event_;
  Timeline& timeline_;
};

}  // namespace tracerd::inline web
