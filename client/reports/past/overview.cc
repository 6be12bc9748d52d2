#include "client/reports/past/overview.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/formats/gap_wording.h"
#include "lib/formats/json.h"
#include "lib/formats/text_table.h"

namespace tracerd::inline reports::inline past {
namespace {

using Timeline = v1::TimelineResponse;

constexpr size_t kChartWidth = 60;
constexpr size_t kPeaks = 5;
constexpr int kListed = 10;

std::string LocalTime(uint64_t unix_ns) {
  const auto seconds = static_cast<time_t>(unix_ns / kSecond);
  tm parts{};
  char text[32] = "";
  strftime(text, sizeof(text), "%Y-%m-%d %H:%M:%S", localtime_r(&seconds, &parts));
  return text;
}

// In its two largest units, such as "6d 23h".
std::string LongDuration(uint64_t ns) {
  constexpr std::pair<uint64_t, char> kUnits[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
  const uint64_t seconds = (ns + kSecond / 2) / kSecond;
  for (size_t i = 0; i + 1 < std::size(kUnits); ++i) {
    const auto [size, letter] = kUnits[i];
    if (seconds < size) continue;
    const uint64_t rest = seconds % size / kUnits[i + 1].first;
    return fmt::format("{}{}", seconds / size, letter) +
           (rest == 0 ? "" : fmt::format(" {}{}", rest, kUnits[i + 1].second));
  }
  return fmt::format("{}s", seconds);
}

uint64_t At(const google::protobuf::RepeatedField<uint64_t>& list, int bucket) {
  return bucket < list.size() ? list[bucket] : 0;
}

struct Bucket {
  uint64_t since_ns = 0;
  uint64_t until_ns = 0;
  uint64_t covered_ns = 0;
  uint64_t cpu_ns = 0;
  uint64_t runqueue_ns = 0;
  std::string busiest;
  uint64_t busiest_ns = 0;

  double Rate(uint64_t ns) const { return covered_ns == 0 ? 0 : 1.0 * ns / covered_ns; }
  double cpus() const { return Rate(cpu_ns); }
};

std::vector<Bucket> BucketsOf(const Timeline& timeline) {
  std::vector<Bucket> buckets(timeline.covered_ns_size());
  for (int i = 0; Bucket& bucket : buckets) {
    bucket.since_ns = timeline.since_ns() + i * timeline.bucket_ns();
    bucket.until_ns = std::min(bucket.since_ns + timeline.bucket_ns(), timeline.until_ns());
    bucket.covered_ns = timeline.covered_ns(i);
    for (const Timeline::Series& series : timeline.series()) {
      const uint64_t cpu_ns = At(series.cpu_ns(), i);
      bucket.cpu_ns += cpu_ns;
      bucket.runqueue_ns += At(series.runqueue_ns(), i);
      if (series.is_rest() || cpu_ns <= bucket.busiest_ns) continue;
      bucket.busiest = series.name();
      bucket.busiest_ns = cpu_ns;
    }
    ++i;
  }
  return buckets;
}

// Apart from each other, so that one long peak is not listed five times.
std::vector<Bucket> Peaks(const Timeline& timeline) {
  std::vector<Bucket> buckets = BucketsOf(timeline);
  const uint64_t apart_ns = (timeline.until_ns() - timeline.since_ns()) / 20;
  std::ranges::stable_sort(buckets, std::greater(), &Bucket::cpus);
  std::vector<Bucket> peaks;
  for (const Bucket& bucket : buckets) {
    const bool is_near = std::ranges::any_of(peaks, [&](const Bucket& peak) {
      return bucket.since_ns < peak.until_ns + apart_ns &&
             peak.since_ns < bucket.until_ns + apart_ns;
    });
    if (bucket.cpu_ns != 0 && !is_near && peaks.size() < kPeaks) peaks.push_back(bucket);
  }
  return peaks;
}

void WriteChart(const Timeline& timeline, Output& out) {
  constexpr std::string_view kBars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::vector<Bucket> buckets = BucketsOf(timeline);
  const size_t step = (buckets.size() + kChartWidth - 1) / kChartWidth;
  std::vector<Bucket> marks((buckets.size() + step - 1) / step);
  for (size_t i = 0; i < buckets.size(); ++i) {
    marks[i / step].covered_ns += buckets[i].covered_ns;
    marks[i / step].cpu_ns += buckets[i].cpu_ns;
  }
  const double top = std::ranges::max(marks, {}, &Bucket::cpus).cpus();
  out.Print("\nBusy CPUs, up to {:.2f}. A mark is {}, and ? is no data.\n", top,
            LongDuration(step * timeline.bucket_ns()));
  for (const Bucket& mark : marks) {
    const double height = top == 0 ? 0 : mark.cpus() / top * (std::size(kBars) - 1);
    out.Append(mark.covered_ns == 0 ? "?" : kBars[std::lround(height)]);
  }
  out.Append('\n');
}

void WriteHoldings(const Timeline& timeline, const std::string& host, Output& out) {
  const Timeline::Span& held = timeline.held();
  out.Print("History of {}: ", Printable(host.empty() ? timeline.host().name() : host));
  if (held.until_ns() == 0) {
    out.Append("nothing yet\n");
  } else {
    out.Print("{} to {} ({})\n", LocalTime(held.since_ns()), LocalTime(held.until_ns()),
              LongDuration(held.until_ns() - held.since_ns()));
  }
  out.Print("It keeps {}", LongDuration(timeline.keep_ns()));
  if (timeline.disk_limit_bytes() == 0) {
    out.Append(". You see only your own processes");
  } else {
    out.Print(", and takes {} of {}", FormatSize(timeline.disk_bytes()),
              FormatSize(timeline.disk_limit_bytes()));
  }
  if (const uint64_t lasts_ns = timeline.disk_lasts_ns(); lasts_ns != 0) {
    const bool is_short = lasts_ns < timeline.keep_ns();
    out.Print(". At this rate that lasts {}{}{}", is_short ? "only " : "", LongDuration(lasts_ns),
              is_short ? "; raise `disk` to keep more" : "");
  }
  out.Append(".\n");
  if (!timeline.trouble().empty()) {
    out.Print("Nothing is being written: {}.\n", Printable(timeline.trouble()));
  }
  if (timeline.sessions_size() > 1) {
    out.Print("--session can name {}.\n",
              Printable(fmt::format("{}", fmt::join(timeline.sessions(), ", "))));
  }
}

std::string DescribeEvent(const Timeline::Event& event) {
  const std::string time = LocalTime(event.time_ns());
  if (event.kind() == "clock_set_back") return time + ": the clock was set back to this time";
  if (event.kind() != "oom_kill") return time + ": " + Printable(event.kind());
  return fmt::format("{}: the OOM killer ended {} {}{}", time, Printable(event.comm()), event.pid(),
                     event.group().empty() ? "" : " in " + Printable(event.group()));
}

template <typename List, typename Describe>
void WriteLatest(std::string_view title, const List& list, Describe describe, Output& out) {
  if (list.empty()) return;
  out.Print("\n{}{}:\n", title,
            list.size() > kListed ? fmt::format(", the last {} of {}", kListed, list.size()) : "");
  for (int i = std::max(list.size() - kListed, 0); i < list.size(); ++i) {
    out.Print("  {}\n", describe(list[i]));
  }
}

void WriteText(const Timeline& timeline, const std::string& host, Output& out) {
  WriteHoldings(timeline, host, out);
  const std::vector<Bucket> peaks = Peaks(timeline);
  if (!peaks.empty()) {
    WriteChart(timeline, out);
    out.Append('\n');
    TextTable table({{"BUSIEST"},
                     {"FOR", TextTable::kRight},
                     {"CPUS", TextTable::kRight},
                     {"WAITING", TextTable::kRight},
                     {"MOSTLY"}});
    for (const Bucket& peak : peaks) {
      table.AddRow({LocalTime(peak.since_ns), LongDuration(peak.until_ns - peak.since_ns),
                    fmt::format("{:.2f}", peak.cpus()),
                    fmt::format("{:.2f}", peak.Rate(peak.runqueue_ns)),
                    fmt::format("{} ({:.0f}%)", peak.busiest.empty() ? "-" : peak.busiest,
                                100.0 * peak.busiest_ns / peak.cpu_ns)});
    }
    table.Write(out);
  }
  WriteLatest("Gaps", timeline.gaps(), DescribeGap, out);
  WriteLatest("Events", timeline.events(), DescribeEvent, out);
  if (!peaks.empty()) {
    out.Print("\nnext: tracerctl {}history --since '{}' --until '{}'\n",
              host.empty() ? "" : "--host " + Printable(host) + " ", LocalTime(peaks[0].since_ns),
              LocalTime(peaks[0].until_ns + kSecond - 1));
  }
  if (!host.empty()) out.Append('\n');
}

void WriteJson(const Timeline& timeline, const std::string& host, Output& out) {
  JsonWriter json(out);
  const auto begin = [&](std::string_view type, uint64_t since_ns, uint64_t until_ns) {
    json.BeginLine(type, host).Key("since_ns").Number(since_ns).Key("until_ns").Number(until_ns);
  };
  begin("history", timeline.held().since_ns(), timeline.held().until_ns());
  json.Key("scope").String(timeline.scope()).Key("keep_ns").Number(timeline.keep_ns());
  const bool has_disk = timeline.disk_limit_bytes() != 0;
  json.Key("disk_bytes").NumberIf(has_disk, timeline.disk_bytes());
  json.Key("disk_limit_bytes").NumberIf(has_disk, timeline.disk_limit_bytes());
  json.Key("disk_lasts_ns").NumberIf(timeline.disk_lasts_ns() != 0, timeline.disk_lasts_ns());
  json.Key("trouble").String(timeline.trouble()).EndLine();
  for (const Bucket& peak : Peaks(timeline)) {
    begin("busy", peak.since_ns, peak.until_ns);
    json.Key("cpus").Real(peak.cpus()).Key("waiting").Real(peak.Rate(peak.runqueue_ns));
    json.Key("mostly").String(peak.busiest).EndLine();
  }
  for (const Timeline::Span& gap : timeline.gaps()) {
    begin("gap", gap.since_ns(), gap.until_ns());
    json.Key("reason").String(gap.reason()).EndLine();
  }
  for (const Timeline::Event& event : timeline.events()) {
    json.BeginLine("history_event", host).Key("time_ns").Number(event.time_ns());
    json.Key("kind").String(event.kind());
    if (event.pid() != 0) {
      json.Key("pid").Number(event.pid()).Key("comm").String(event.comm());
      json.Key("group").String(event.group());
    }
    json.EndLine();
  }
}

}  // namespace

std::string DescribeGap(const Timeline::Span& gap) {
  return fmt::format("no data from {} to {} ({}): {}", LocalTime(gap.since_ns()),
                     LocalTime(gap.until_ns()), LongDuration(gap.until_ns() - gap.since_ns()),
                     GapWording(gap.reason()));
}

void WriteOverview(const Timeline& timeline, const std::string& host, Format format, Output& out) {
  format == Format::kJson ? WriteJson(timeline, host, out) : WriteText(timeline, host, out);
}

}  // namespace tracerd::inline reports::inline past
