#include "client/web/timeline_json.h"

#include <algorithm>
#include <array>

#include "client/web/json_lists.h"
#include "lib/base/clock.h"

namespace tracerd::inline web {
namespace {

constexpr size_t kMaxGroups = 50;

struct LowerMetric {
  std::string_view name, title, heading, unit;
};
// In the order of Metric, after kSampled.
constexpr LowerMetric kLowerMetrics[] = {
    {"runqueue", "Waiting for a CPU", "Waiting", "share"},
    {"throttled", "Throttled by a CPU limit", "Throttled", "share"},
    {"cpu-pressure", "CPU pressure", "Stalled", "share"},
    {"memory-pressure", "Memory pressure", "Stalled", "share"},
    {"io-pressure", "I/O pressure", "Stalled", "share"},
    {"memory", "Memory", "Memory", "bytes"},
    {"read", "Disk reads", "Read", "bytes/s"},
    {"written", "Disk writes", "Written", "bytes/s"},
    {"starts", "Programs started", "Starts", "count/s"},
    {"exits", "Processes ended", "Exits", "count/s"}};

const LowerMetric& Describe(Metric metric) {
  return kLowerMetrics[static_cast<size_t>(metric) - 1];
}

struct Chart {
  Metric metric;
  MetricWords words;
};

std::vector<Chart> ChartsOf(const Timeline& timeline, std::string_view wanted) {
  std::vector<Chart> charts = {{Metric::kSampled, timeline.sampled}};
  if (timeline.lowers.empty()) return charts;
  const auto found = std::ranges::find(timeline.lowers, wanted,
                                       [](Metric metric) { return Describe(metric).name; });
  const Metric metric = found == timeline.lowers.end() ? *timeline.lowers.begin() : *found;
  const LowerMetric& lower = Describe(metric);
  charts.push_back(
      {metric, {std::string(lower.title), std::string(lower.heading), std::string(lower.unit)}});
  return charts;
}

using Group = std::pair<const std::string, Timeline::Sums>;

// By their largest share of either chart, so that a group that only waits is seen too.
std::vector<const Group*> Ranked(const Timeline& timeline, const std::vector<Chart>& charts) {
  std::vector<std::pair<std::array<double, 2>, const Group*>> totals;
  std::array<double, 2> all{};
  for (const Group& group : timeline.groups) {
    std::array<double, 2> own{};
    for (const auto& [place, sum] : group.second) {
      for (size_t i = 0; i < charts.size(); ++i)
        own[i] += place.first == charts[i].metric ? sum : 0;
    }
    all = {all[0] + own[0], all[1] + own[1]};
    if (own[0] + own[1] > 0) totals.emplace_back(own, &group);
  }
  std::ranges::stable_sort(totals, std::greater(), [&](const auto& entry) {
    return std::max(entry.first[0] / std::max(all[0], 1.0), entry.first[1] / std::max(all[1], 1.0));
  });
  std::vector<const Group*> ranked;
  for (const auto& [own, group] : totals) ranked.push_back(group);
  return ranked;
}

// For each step, the longest time that any host has on record.
std::vector<double> RecordedNs(const Timeline& timeline) {
  std::vector<double> longest(timeline.grid.steps);
  for (const auto& [host, covered] : timeline.covered_ns) {
    std::ranges::transform(longest, covered, longest.begin(), std::ranges::max);
  }
  for (double& ns : longest) ns = ns < 1 ? 0 : std::max<double>(ns, timeline.resolution_ns);
  return longest;
}

void WriteRounded(double value, JsonWriter& json) { json.Raw(fmt::format("{:.5g}", value)); }

void WriteGroup(std::string_view value, bool is_rest, const Timeline::Sums& sums,
                const std::vector<Chart>& charts, const std::vector<double>& recorded_ns,
                JsonWriter& json) {
  json.BeginObject().Key("value").String(value).Key("isRest").Bool(is_rest);
  json.Key("values").BeginArray();
  for (const Chart& chart : charts) {
    const double scale = chart.words.unit.ends_with("/s") ? kSecond : 1;
    json.BeginArray();
    for (uint32_t step = 0; step < recorded_ns.size(); ++step) {
      const auto sum = sums.find({chart.metric, step});
      const bool is_known = sum != sums.end() && recorded_ns[step] >= 1;
      WriteRounded(is_known ? sum->second * scale / recorded_ns[step] : 0, json);
    }
    json.EndArray();
  }
  json.EndArray().EndObject();
}

void WriteGroups(const Timeline& timeline, const std::vector<Chart>& charts, JsonWriter& json) {
  const std::vector<double> recorded_ns = RecordedNs(timeline);
  Timeline::Sums rest = timeline.rest;
  json.Key("groups").BeginArray();
  for (size_t rank = 0; const Group* group : Ranked(timeline, charts)) {
    if (rank++ < kMaxGroups) {
      WriteGroup(group->first, /*is_rest=*/false, group->second, charts, recorded_ns, json);
    } else {
      for (const auto& [place, sum] : group->second) rest[place] += sum;
    }
  }
  if (!rest.empty()) WriteGroup("all the rest", /*is_rest=*/true, rest, charts, recorded_ns, json);
  json.EndArray();
}

// The steps in which the data begins and ends are whole if the range shows no more of them.
void WriteCoverage(const Timeline& timeline, JsonWriter& json) {
  json.Key("covered").BeginArray();
  for (size_t step = 0; step < timeline.grid.steps; ++step) {
    const double shown_ns = timeline.grid.StepAt(step).Within(timeline.range).length_ns();
    double shares = 0;
    for (const auto& [host, covered] : timeline.covered_ns) {
      shares += std::min(1.0, covered[step] / std::max(shown_ns, 1.0));
    }
    WriteRounded(shares / std::max<double>(timeline.covered_ns.size(), 1), json);
  }
  json.EndArray();
}

void WriteRange(std::string_view key, WallRange range, JsonWriter& json) {
  json.Key(key).BeginArray().Number(range.since_ns / kMicrosecond);
  json.Number((range.until_ns + kMicrosecond - 1) / kMicrosecond).EndArray();
}

void WriteMarks(const Timeline& timeline, JsonWriter& json) {
  std::vector<Timeline::Mark> marks = timeline.marks;
  std::ranges::stable_sort(marks, {}, &Timeline::Mark::time_ns);
  json.Key("marks").BeginArray();
  for (size_t i = marks.size() - std::min(marks.size(), Timeline::kMaxMarks); i < marks.size();
       ++i) {
    json.BeginObject().Key("time").Number(marks[i].time_ns / kMicrosecond);
    json.Key("text").String(marks[i].text).EndObject();
  }
  json.EndArray();
}

}  // namespace

void WriteTimeline(const Timeline& timeline, std::string_view lower, JsonWriter& json) {
  const std::vector<Chart> charts = ChartsOf(timeline, lower);
  json.BeginObject().Key("isLive").Bool(timeline.is_live);
  WriteRange("held", timeline.held, json);
  WriteRange("range", timeline.range, json);
  json.Key("start").Number(timeline.grid.start_ns / kMicrosecond);
  json.Key("step").Number(timeline.grid.step_ns / kMicrosecond);
  WriteTexts("keys", timeline.keys, json);
  WriteTexts("events", timeline.events, json);
  WriteTexts("notes", timeline.notes, json);
  json.Key("by").String(timeline.by).Key("event").String(timeline.event);
  if (charts.size() > 1) json.Key("lower").String(Describe(charts[1].metric).name);
  json.Key("lowers").BeginArray();
  for (const Metric metric : timeline.lowers) {
    json.BeginArray().String(Describe(metric).name).String(Describe(metric).title).EndArray();
  }
  json.EndArray().Key("charts").BeginArray();
  for (const Chart& chart : charts) {
    json.BeginObject().Key("title").String(chart.words.title);
    json.Key("heading").String(chart.words.heading);
    json.Key("unit").String(chart.words.unit).EndObject();
  }
  json.EndArray();
  WriteCoverage(timeline, json);
  WriteGroups(timeline, charts, json);
  WriteMarks(timeline, json);
  json.EndObject();
}

}  // namespace tracerd::inline web
