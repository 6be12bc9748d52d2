#include "client/reports/counters/counter_formats.h"

#include <algorithm>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/formats/csv.h"
#include "lib/formats/json.h"
#include "lib/formats/text_table.h"

namespace tracerd::inline reports::inline counters {
namespace {

const StreamInfo& StreamOf(const CounterSheet& sheet, const CounterLine& line) {
  return *sheet.streams.at(line.key.stream);
}

std::string ValueText(const CounterTotal& total) {
  if (total.status() == CounterStatus::kUnsupported) return "unsupported";
  if (total.status() == CounterStatus::kNotCounted) return "not counted";
  const auto value = static_cast<double>(total.reading.value);
  if (total.unit == "ns") return fmt::format("{:.2f} ms", value / kMillisecond);
  const std::string number = total.scale == 1 ? FormatCount(total.reading.value)
                                              : fmt::format("{:.2f}", value * total.scale);
  return total.unit.empty() ? number : number + " " + total.unit;
}

// The standard error of the mean, which is what perf shows.
std::string SpreadText(const Spread& spread) {
  const double error =
      spread.mean == 0 ? 0 : spread.deviation / std::sqrt(spread.runs) / spread.mean;
  return fmt::format("+- {:.2f}%", 100 * error);
}

std::map<std::string, double> MediansByEvent(std::span<const CounterLine> lines) {
  std::map<std::string, std::vector<uint64_t>> values;
  for (const CounterLine& line : lines) {
    if (line.total.has_value()) values[line.total.event].push_back(line.total.reading.value);
  }
  std::map<std::string, double> medians;
  for (auto& [event, list] : values) {
    std::sort(list.begin(), list.end());
    medians[event] = 0.5 * list[list.size() / 2] + 0.5 * list[(list.size() - 1) / 2];
  }
  return medians;
}

std::string Remarks(const CounterLine& line, double median) {
  const CounterTotal& total = line.total;
  std::vector<std::string> remarks;
  if (median > 0 && total.has_value()) {
    remarks.push_back(fmt::format("{:.2f}x the median", total.reading.value / median));
  }
  if (line.spread) remarks.push_back(SpreadText(*line.spread));
  if (line.derived) remarks.push_back(line.derived->text);
  if (total.status() == CounterStatus::kScaled) {
    const double percent = std::floor(1000 * total.reading.coverage()) / 10;
    remarks.push_back(fmt::format("(scaled: counted {:.1f}% of the time)", percent));
  }
  if (!total.unsupported.empty()) remarks.push_back(fmt::format("({})", total.unsupported));
  return fmt::format("{}", fmt::join(remarks, "  "));
}

std::string PlaceText(const CounterLine& line) {
  const CounterPlace& place = line.key.place;
  if (place.cpu) return fmt::format("CPU{}", *place.cpu);
  if (place.tid.value_or(0) == 0) return line.total.comm;
  return fmt::format("{}-{}", line.total.comm, *place.tid);
}

void WriteElapsed(const CounterSheet& sheet, Output& out) {
  const auto longest = std::max_element(
      sheet.lines.begin(), sheet.lines.end(),
      [](const auto& a, const auto& b) { return a.total.elapsed_ns < b.total.elapsed_ns; });
  const uint64_t elapsed_ns = longest->total.elapsed_ns;
  if (elapsed_ns == 0) return;
  out.Print("\n{:.6f} s elapsed", static_cast<double>(elapsed_ns) / kSecond);
  if (const auto& spread = longest->elapsed_spread) {
    out.Print(" {}; means of {} runs", SpreadText(*spread), spread->runs);
  }
  out.Append('\n');
}

}  // namespace

void WriteCountersText(const CounterSheet& sheet, Output& out) {
  if (sheet.lines.empty()) return;
  const bool has_host = !StreamOf(sheet, sheet.lines.front()).host.empty();
  const bool has_place = std::any_of(sheet.lines.begin(), sheet.lines.end(), [](const auto& line) {
    return line.key.place != CounterPlace();
  });
  std::vector<TextTable::Column> columns(sheet.time_ns.has_value() + has_host + has_place);
  columns.insert(columns.end(), {{"", TextTable::kRight}, {}, {}});
  TextTable table(std::move(columns));

  std::map<std::string, double> medians;
  if (sheet.compares_hosts) medians = MediansByEvent(sheet.lines);
  for (const CounterLine& line : sheet.lines) {
    const StreamInfo& stream = StreamOf(sheet, line);
    std::vector<std::string> cells;
    if (sheet.time_ns) {
      const auto since_ns = static_cast<int64_t>(*sheet.time_ns - stream.header.start_ns());
      cells.push_back(fmt::format("{:10.3f}", static_cast<double>(since_ns) / kSecond));
    }
    if (has_host) cells.push_back(stream.host);
    if (has_place) cells.push_back(PlaceText(line));
    // A least width keeps the columns of one interval under those of the last.
    cells.push_back(fmt::format("{:>16}", ValueText(line.total)));
    cells.push_back(line.total.event);
    cells.push_back(Remarks(line, medians[line.total.event]));
    table.AddRow(std::move(cells));
  }
  table.Write(out);
  if (!sheet.time_ns) WriteElapsed(sheet, out);
}

void WriteCountersJson(const CounterSheet& sheet, Output& out) {
  JsonWriter json(out);
  for (const CounterLine& line : sheet.lines) {
    const CounterTotal& total = line.total;
    const CounterReading& reading = total.reading;
    const CounterPlace& place = line.key.place;
    json.BeginLine("counter", StreamOf(sheet, line));
    if (sheet.time_ns) json.Key("time_ns").Number(*sheet.time_ns);
    if (place.cpu) json.Key("cpu").Number(*place.cpu);
    if (place.tid) {
      json.Key("pid").Number(place.pid).Key("tid").Number(*place.tid);
      json.Key("comm").String(total.comm);
    }
    json.Key("event").String(total.event).Key("status").String(CounterStatusName(total.status()));
    json.Key("value").NumberIf(total.has_value(), reading.value);
    json.Key("raw").NumberIf(total.has_value(), reading.raw);
    json.Key("enabled_ns").Number(reading.enabled_ns).Key("running_ns").Number(reading.running_ns);
    if (reading.elsewhere_ns != 0) json.Key("elsewhere_ns").Number(reading.elsewhere_ns);
    if (total.unsupported.empty()) {
      json.Key("elapsed_ns").Number(total.elapsed_ns);
    } else {
      json.Key("reason").String(total.unsupported);
    }
    if (!total.unit.empty()) json.Key("unit").String(total.unit);
    if (total.scale != 1) json.Key("scale").Real(total.scale);
    if (line.derived) {
      json.Key("metric").String(line.derived->name).Key("metric_value").Real(line.derived->value);
    }
    if (line.spread) {
      json.Key("runs").Number(line.spread->runs).Key("stddev").Real(line.spread->deviation);
      json.Key("min").Number(line.spread->least).Key("max").Number(line.spread->most);
    }
    json.EndLine();
  }
}

void WriteCountersCsvHeader(Output& out) {
  CsvWriter(out)
      .Texts({"time_ns", "host", "cpu", "pid", "tid", "comm", "event", "status", "value", "raw",
              "enabled_ns", "running_ns", "elapsed_ns", "unit", "scale", "metric", "metric_value",
              "runs", "stddev"})
      .EndRow();
}

void WriteCountersCsv(const CounterSheet& sheet, Output& out) {
  CsvWriter csv(out);
  for (const CounterLine& line : sheet.lines) {
    const CounterTotal& total = line.total;
    const CounterPlace& place = line.key.place;
    csv.NumberIf(sheet.time_ns.has_value(), sheet.time_ns.value_or(0));
    csv.Text(StreamOf(sheet, line).host);
    csv.NumberIf(place.cpu.has_value(), place.cpu.value_or(0));
    csv.NumberIf(place.tid.has_value(), place.pid);
    csv.NumberIf(place.tid.has_value(), place.tid.value_or(0));
    csv.Texts({total.comm, total.event, CounterStatusName(total.status())});
    csv.NumberIf(total.has_value(), total.reading.value);
    csv.NumberIf(total.has_value(), total.reading.raw);
    csv.Number(total.reading.enabled_ns).Number(total.reading.running_ns);
    csv.NumberIf(total.unsupported.empty(), total.elapsed_ns);
    csv.Text(total.unit).Real(total.scale);
    line.derived ? csv.Text(line.derived->name).Real(line.derived->value) : csv.Empty().Empty();
    line.spread ? csv.Number(line.spread->runs).Real(line.spread->deviation) : csv.Empty().Empty();
    csv.EndRow();
  }
}

}  // namespace tracerd::inline reports::inline counters
