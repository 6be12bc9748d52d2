#include <algorithm>

#include "client/reports/latency/latency_writers.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/formats/csv.h"
#include "lib/formats/json.h"
#include "lib/formats/text_table.h"

namespace tracerd::inline reports::inline latency {
namespace {

using Entry = LatencyFold::Series::value_type;

constexpr size_t kMaxBars = 16;
constexpr size_t kBarWidth = 40;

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

struct Figure {
  std::string_view key;
  uint64_t value;
};

std::array<Figure, 6> Figures(const Histogram& histogram) {
  return {{{"min_ns", histogram.min()},
           {"mean_ns", histogram.mean()},
           {"p50_ns", histogram.Percentile(50)},
           {"p90_ns", histogram.Percentile(90)},
           {"p99_ns", histogram.Percentile(99)},
           {"max_ns", histogram.max()}}};
}

void WriteTable(Output& out, const std::vector<const Entry*>& entries) {
  std::string by;
  bool hosts = false;
  for (const Entry* entry : entries) {
    if (by.empty()) by = entry->first.by;
    hosts |= !entry->first.host.empty();
  }
  std::vector<TextTable::Column> columns = {{"function"}};
  if (hosts) columns.push_back({"host"});
  if (!by.empty()) columns.push_back({by});
  for (const char* title :
       {"count", "min", "mean", "p50", "p90", "p99", "max", "total", "unfinished"}) {
    columns.push_back({title, TextTable::kRight});
  }
  TextTable table(std::move(columns));
  for (const Entry* entry : entries) {
    const auto& [key, latencies] = *entry;
    const Histogram& histogram = latencies.durations_ns;
    const auto time = [&](uint64_t ns) {
      return histogram.count() == 0 ? "-" : FormatDuration(ns);
    };
    std::vector<std::string> cells = {key.function + (latencies.partial ? " (partial)" : "")};
    if (hosts) cells.push_back(key.host);
    if (!by.empty()) cells.push_back(IsEmpty(latencies) ? "-" : key.group);
    cells.push_back(FormatCount(histogram.count()));
    for (const Figure& figure : Figures(histogram)) cells.push_back(time(figure.value));
    cells.push_back(time(histogram.sum()));
    cells.push_back(FormatCount(latencies.unfinished));
    table.AddRow(std::move(cells));
  }
  table.Write(out);
}

void WriteBars(Output& out, const LatencyKey& key, const Histogram& histogram) {
  out.Print("\n{}", Printable(key.function));
  if (!key.by.empty()) out.Print(", {} {}", key.by, Printable(key.group));
  if (!key.host.empty()) out.Print(", on {}", Printable(key.host));
  out.Append('\n');
  const std::vector<Histogram::Bar> bars = histogram.Bars(kMaxBars);
  const uint64_t tallest = std::ranges::max(bars, {}, &Histogram::Bar::count).count;
  for (const Histogram::Bar& bar : bars) {
    // Rounded up, so that a lone outlier shows.
    const auto width = static_cast<size_t>(std::ceil(1.0 * bar.count / tallest * kBarWidth));
    out.Print("  {:>9} .. {:<9} {:>11} |{:<{}}|\n", FormatDuration(bar.low),
              FormatDuration(std::max(bar.high, bar.high + 1)), FormatCount(bar.count),
              std::string(width, '#'), kBarWidth);
  }
}

}  // namespace

void WriteLatencyText(Output& out, const LatencyFold::Series& series, size_t histograms) {
  std::vector<const Entry*> entries = Sorted(series);
  size_t idle = 0;
  if (entries.size() > 8) {
    idle = std::erase_if(entries, [](const Entry* entry) { return IsEmpty(entry->second); });
  }
  if (!entries.empty()) WriteTable(out, entries);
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

void WriteLatencyJson(Output& out, const LatencyFold::Series& series,
                      std::optional<uint64_t> time_ns) {
  for (const Entry* entry : Sorted(series)) {
    const auto& [key, latencies] = *entry;
    const Histogram& histogram = latencies.durations_ns;
    JsonWriter json(out);
    json.BeginLine("latency", key.host);
    if (time_ns) json.Key("time_ns").Number(*time_ns);
    json.Key("function").String(key.function);
    if (key.by == "pid" && !IsEmpty(latencies)) {
      json.Key("pid").Number(ParseInteger<uint64_t>(key.group).value_or(0));
    } else if (!key.by.empty() && !IsEmpty(latencies)) {
      json.Key(key.by).String(key.group);
    }
    json.Key("count").Number(histogram.count()).Key("unfinished").Number(latencies.unfinished);
    json.Key("partial").Bool(latencies.partial);
    for (const Figure& figure : Figures(histogram)) {
      json.Key(figure.key).NumberIf(histogram.count() != 0, figure.value);
    }
    json.Key("sum_ns").Number(histogram.sum()).Key("buckets").BeginArray();
    for (const Histogram::Bar& bucket : histogram.Buckets()) {
      json.BeginObject().Key("low_ns").Number(bucket.low).Key("high_ns").Number(bucket.high);
      json.Key("count").Number(bucket.count).EndObject();
    }
    json.EndArray().EndLine();
  }
}

void WriteLatencyCsvHeader(Output& out) {
  CsvWriter csv(out);
  csv.Texts({"host", "time_ns", "function", "comm", "pid", "caller", "count", "unfinished"});
  for (const Figure& figure : Figures({})) csv.Text(figure.key);
  csv.Texts({"sum_ns", "partial"}).EndRow();
}

void WriteLatencyCsv(Output& out, const LatencyFold::Series& series,
                     std::optional<uint64_t> time_ns) {
  CsvWriter csv(out);
  for (const Entry* entry : Sorted(series)) {
    const auto& [key, latencies] = *entry;
    const Histogram& histogram = latencies.durations_ns;
    csv.Text(key.host);
    time_ns ? csv.Number(*time_ns) : csv.Empty();
    csv.Text(key.function);
    for (const std::string_view by : {"comm", "pid", "caller"}) {
      key.by == by && !IsEmpty(latencies) ? csv.Text(key.group) : csv.Empty();
    }
    csv.Number(histogram.count()).Number(latencies.unfinished);
    for (const Figure& figure : Figures(histogram)) {
      csv.NumberIf(histogram.count() != 0, figure.value);
    }
    csv.Number(histogram.sum()).Number(latencies.partial).EndRow();
  }
}

}  // namespace tracerd::inline reports::inline latency
