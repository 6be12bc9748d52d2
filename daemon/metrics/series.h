// Metric series as they are gathered for one scrape, and their text.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/analysis/histogram.h"

namespace prometheus {
struct MetricFamily;
struct ClientMetric;
}  // namespace prometheus

namespace tracerd::inline metrics {

struct MetricName {
  enum Type { kCounter, kGauge, kHistogram };
  std::string_view name;
  Type type;
  std::string_view help;
};

// Values may hold any bytes, of any length.
using Labels = std::vector<std::pair<std::string, std::string>>;

// A histogram's buckets, its sum and its count.
inline constexpr size_t kSeriesPerHistogram = 30;

// Anyone gets only the series that say nothing of which tasks and programs the host has.
enum class Audience { kAnyone, kScopeMetrics };

class Scrape {
 public:
  // Series past `max_series` are left out, and counted.
  Scrape(size_t max_series, Audience audience);
  ~Scrape();

  void Add(const MetricName& metric, const Labels& labels, double value);
  // In seconds, with a bucket for each power of two of nanoseconds from about 256 ns to 17 s.
  void Add(const MetricName& metric, const Labels& labels, const Histogram& durations_ns);

  // In Prometheus's text format.
  std::string Text();

 private:
  // Null if there is no room for `series` more, or the audience may not see it.
  prometheus::ClientMetric* AddSeries(const MetricName& metric, const Labels& labels,
                                      size_t series);

  const Audience audience_;
  size_t room_;
  size_t dropped_ = 0;
  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace tracerd::inline metrics
