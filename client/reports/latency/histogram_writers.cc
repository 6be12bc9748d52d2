#include <algorithm>

#include "client/reports/histogram_text.h"
#include "client/reports/latency/latency_writers.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace tracerd::inline reports::inline latency {
namespace {

using Entry = LatencyFold::Series::value_type;

// A longer table leaves out the functions that had no calls.
constexpr size_t kMaxRowsWithIdle = 8;

bool IsEmpty(const Latencies& latencies) {
  return latencies.durations_ns.count() == 0 && latencies.unfinished == 0;
}

// Leaves out the row that only names a function, if that function has others.
std::vector<const Entry*> Sorted(const LatencyFold::Series& series) {
  std::set<std::pair<std::string_view, std::string_view>> called;
  for (const auto& [key, latencies] : series) {
    if (!IsEmpty(latencies)) called.insert({key.function, key.host});
  }
  std::vector<const Entry*> entries;
  for (const Entry& entry : series) {
    if (!IsEmpty(entry.second) || !called.contains({entry.first.function, entry.first.host})) {
      entries.push_back(&entry);
    }
  }
  std::ranges::stable_sort(entries, std::greater<>(),
                           [](const Entry* entry) { return entry->second.durations_ns.sum(); });
  return entries;
}

void AddRow(const Entry& entry, std::optional<uint64_t> time_ns, ResultWriter& result) {
  const auto& [key, latencies] = entry;
  const Histogram& histogram = latencies.durations_ns;
  result.Put(NonEmpty(key.host), OnlyIf{time_ns.has_value(), time_ns},
             ShownAs{key.function, key.function + (latencies.partial ? " (partial)" : "")});
  const auto put_group = [&](std::string_view by, const auto& value) {
    result.Put(OnlyIf{key.by == by, ShownAs{OnlyIf{!IsEmpty(latencies), value},
                                            IsEmpty(latencies) ? "-" : key.group}});
  };
  put_group("comm", key.group);
  put_group("pid", ParseInteger<uint64_t>(key.group).value_or(0));
  put_group("caller", key.group);
  result.Put(histogram.count(), latencies.unfinished, latencies.partial);
  const bool has_calls = histogram.count() != 0;
  for (const uint64_t figure_ns :
       {histogram.min(), histogram.mean(), histogram.Percentile(50), histogram.Percentile(90),
        histogram.Percentile(99), histogram.max()})
    result.Put(NullUnless(has_calls, figure_ns));
  result.Row(ShownAs{histogram.sum(), has_calls ? FormatDuration(histogram.sum()) : "-"},
             BucketsCell(histogram), BitCell{latencies.partial});
}

void WriteBars(Output& out, const LatencyKey& key, const Histogram& histogram) {
  out.Print("\n{}", Printable(key.function));
  if (!key.by.empty()) out.Print(", {} {}", key.by, Printable(key.group));
  if (!key.host.empty()) out.Print(", on {}", Printable(key.host));
  out.Append('\n');
  DrawHistogram(out, histogram);
}

}  // namespace

ResultShape LatencyShape() {
  using enum Style;
  return {.type = "latency",
          .columns = {"host", "time_ns", "function", "comm", "pid", "caller", "count", "unfinished",
                      JsonOnly("partial"), "min_ns", "mean_ns", "p50_ns", "p90_ns", "p99_ns",
                      "max_ns", "sum_ns", JsonOnly("buckets"), CsvOnly("partial")},
          .table = {{"function", "function"},
                    Optional("host", "host"),
                    Optional("comm", "comm"),
                    Optional("pid", "pid"),
                    Optional("caller", "caller"),
                    {"count", "count", kCount},
                    {"min_ns", "min", kDuration},
                    {"mean_ns", "mean", kDuration},
                    {"p50_ns", "p50", kDuration},
                    {"p90_ns", "p90", kDuration},
                    {"p99_ns", "p99", kDuration},
                    {"max_ns", "max", kDuration},
                    {"sum_ns", "total", kDuration},
                    {"unfinished", "unfinished", kCount}}};
}

void WriteLatencies(const LatencyFold::Series& series, std::optional<uint64_t> time_ns,
                    size_t histograms, ResultWriter& result, Output& out) {
  std::vector<const Entry*> entries = Sorted(series);
  size_t idle = 0;
  if (result.is_text() && entries.size() > kMaxRowsWithIdle) {
    idle = std::erase_if(entries, [](const Entry* entry) { return IsEmpty(entry->second); });
  }
  for (const Entry* entry : entries) AddRow(*entry, time_ns, result);
  if (!result.is_text()) return;
  if (!entries.empty()) result.EndTable();
  if (idle != 0) out.Print("{} functions had no calls.\n", idle);

  std::erase_if(entries,
                [](const Entry* entry) { return entry->second.durations_ns.count() == 0; });
  for (size_t i = 0; i < std::min(histograms, entries.size()); ++i) {
    WriteBars(out, entries[i]->first, entries[i]->second.durations_ns);
  }
  if (histograms != 0 && entries.size() > histograms) {
    out.Print("\n--histograms {} draws the other {} too.\n", entries.size(),
              entries.size() - histograms);
  }
}

}  // namespace tracerd::inline reports::inline latency
