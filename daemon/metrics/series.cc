#include "daemon/metrics/series.h"

#include <fmt/format.h>
#include <prometheus/client_metric.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "lib/base/checksum.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline metrics {
namespace {

constexpr size_t kMaxLabelBytes = 128;
constexpr int kFirstBucketBits = 8;
constexpr int kLastBucketBits = 34;
static_assert(kLastBucketBits - kFirstBucketBits + 4 == kSeriesPerHistogram);

constexpr MetricName kDropped = {"tracerd_dropped_series", MetricName::kGauge,
                                 "Series left out of this scrape by the limit http.series."};

constexpr MetricName kRestricted = {
    "tracerd_scrape_restricted", MetricName::kGauge,
    "1 if the scraper lacks scope metrics, and so gets no series that names a task or a program."};

// It lists what is harmless, so that a new label is private until it is added here.
bool IsForAnyone(const Labels::value_type& label) {
  constexpr std::string_view kHarmless[] = {"session", "cpu",      "state",
                                            "stage",   "resource", "version"};
  if (label.first != "event") return std::ranges::count(kHarmless, label.first) != 0;
  // A probe's name holds its program, also where that is no whole path, as in "uprobe:libc:read".
  constexpr std::string_view kUserProbes[] = {"uprobe:", "uretprobe:", "usdt:"};
  return std::ranges::none_of(
      kUserProbes, [&label](std::string_view kind) { return label.second.starts_with(kind); });
}

// A value that had to change ends in a checksum, since two equal series would spoil a scrape.
std::string LabelValue(const std::string& bytes) {
  std::string value = Printable(std::string_view(bytes).substr(0, kMaxLabelBytes));
  if (value == bytes) return value;
  return fmt::format("{}~{:08x}", value, Checksum(bytes));
}

}  // namespace

Scrape::Scrape(size_t max_series, Audience audience) : audience_(audience), room_(max_series) {}
Scrape::~Scrape() = default;

prometheus::ClientMetric* Scrape::AddSeries(const MetricName& metric, const Labels& labels,
                                            size_t series) {
  if (audience_ == Audience::kAnyone && !std::ranges::all_of(labels, IsForAnyone)) return nullptr;
  if (series > room_) {
    dropped_ += series;
    return nullptr;
  }
  room_ -= series;
  auto family = std::find_if(families_.begin(), families_.end(),
                             [&](const auto& one) { return one.name == metric.name; });
  if (family == families_.end()) {
    constexpr prometheus::MetricType kTypes[] = {prometheus::MetricType::Counter,
                                                 prometheus::MetricType::Gauge,
                                                 prometheus::MetricType::Histogram};
    family = families_.insert(
        family, {std::string(metric.name), std::string(metric.help), kTypes[metric.type], {}});
  }
  prometheus::ClientMetric& added = family->metric.emplace_back();
  for (const auto& [name, value] : labels) added.label.push_back({name, LabelValue(value)});
  return &added;
}

void Scrape::Add(const MetricName& metric, const Labels& labels, double value) {
  if (prometheus::ClientMetric* series = AddSeries(metric, labels, 1))
    series->counter.value = series->gauge.value = value;
}

void Scrape::Add(const MetricName& metric, const Labels& labels, const Histogram& durations_ns) {
  prometheus::ClientMetric* series = AddSeries(metric, labels, kSeriesPerHistogram);
  if (series == nullptr) return;
  series->histogram.sample_count = durations_ns.count();
  series->histogram.sample_sum = static_cast<double>(durations_ns.sum()) / kSecond;
  for (int bits = kFirstBucketBits; bits <= kLastBucketBits; ++bits) {
    const uint64_t bound_ns = uint64_t{1} << bits;
    series->histogram.bucket.push_back(
        {durations_ns.CountUpTo(bound_ns - 1), static_cast<double>(bound_ns) / kSecond});
  }
}

std::string Scrape::Text() {
  room_ = 2;
  Add(kRestricted, {}, audience_ == Audience::kAnyone ? 1 : 0);
  Add(kDropped, {}, static_cast<double>(dropped_));
  return prometheus::TextSerializer().Serialize(families_);
}

}  // namespace tracerd::inline metrics
