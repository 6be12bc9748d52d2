#include "client/reports/counters/counter_formats.h"

#include <algorithm>

#include "client/reports/task_split.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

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

std::string SpreadText(const Spread& spread) {
  return fmt::format("+- {:.2f}%", 100 * RelativeError(spread));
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
  if (!place.group.empty() && !place.tid) return TaskGrouper::Text(place.group);
  if (place.cpu) return fmt::format("CPU{}", *place.cpu);
  if (place.tid.value_or(0) == 0) return line.total.comm;
  return fmt::format("{}-{}{}{}", line.total.comm, *place.tid, place.group.empty() ? "" : " ",
                     TaskGrouper::Text(place.group));
}

std::string ElapsedText(const CounterSheet& sheet) {
  const auto longest = std::max_element(
      sheet.lines.begin(), sheet.lines.end(),
      [](const auto& a, const auto& b) { return a.total.elapsed_ns < b.total.elapsed_ns; });
  const uint64_t elapsed_ns = longest->total.elapsed_ns;
  if (elapsed_ns == 0) return "";
  const auto& spread = longest->elapsed_spread;
  return fmt::format(
      "\n{:.6f} s elapsed{}\n", static_cast<double>(elapsed_ns) / kSecond,
      spread ? fmt::format(" {}; means of {} runs", SpreadText(*spread), spread->runs) : "");
}

void AddRow(const CounterSheet& sheet, const CounterLine& line, double median,
            ResultWriter& result) {
  const StreamInfo& stream = StreamOf(sheet, line);
  const CounterTotal& total = line.total;
  const CounterReading& reading = total.reading;
  const CounterPlace& place = line.key.place;
  const uint64_t time_ns = sheet.time_ns.value_or(0);
  const auto since_ns = static_cast<int64_t>(time_ns - stream.header.start_ns());
  const std::string since = fmt::format("{:10.3f}", static_cast<double>(since_ns) / kSecond);
  result.Put(NonEmpty(stream.host), OnlyIf{sheet.time_ns.has_value(), ShownAs{time_ns, since}},
             NonEmpty(stream.host));
  const bool has_task = place.tid.has_value();
  result.Put(OnlyIf{place.cpu.has_value(), place.cpu}, OnlyIf{has_task, place.pid},
             OnlyIf{has_task, place.tid}, OnlyIf{has_task, total.comm});
  // A least width keeps the columns of one interval under those of the last.
  result.Put(total.event, CounterStatusName(total.status()),
             ShownAs{NullUnless(total.has_value(), reading.value),
                     fmt::format("{:>16}", ValueText(total))},
             NullUnless(total.has_value(), reading.raw));
  result.Put(reading.enabled_ns, reading.running_ns,
             OnlyIf{reading.elsewhere_ns != 0, reading.elsewhere_ns},
             OnlyIf{total.unsupported.empty(), total.elapsed_ns}, NonEmpty(total.unsupported));
  result.Put(NonEmpty(total.unit), OnlyIf{total.scale != 1, total.scale}, total.scale);
  const auto derived = line.derived.value_or(decltype(line.derived)::value_type());
  result.Put(NonEmpty(derived.name), OnlyIf{line.derived.has_value(), derived.value});
  const Spread spread = line.spread.value_or(Spread());
  const bool repeats = line.spread.has_value();
  result.Put(OnlyIf{repeats, spread.runs}, OnlyIf{repeats, spread.deviation},
             OnlyIf{repeats, spread.least}, OnlyIf{repeats, spread.most});
  result.Put(PlaceText(line), Remarks(line, median));
  PutGroup(sheet.grouper, place.group, result);
  result.Row();
}

}  // namespace

double RelativeError(const Spread& spread) {
  return spread.mean == 0 ? 0 : spread.deviation / std::sqrt(spread.runs) / spread.mean;
}

ResultShape CounterShape(const TaskGrouper& grouper) {
  ResultShape shape = {
      .type = "counter",
      .columns = {JsonOnly("host"),
                  "time_ns",
                  CsvOnly("host"),
                  "cpu",
                  "pid",
                  "tid",
                  "comm",
                  "event",
                  "status",
                  "value",
                  "raw",
                  "enabled_ns",
                  "running_ns",
                  JsonOnly("elsewhere_ns"),
                  "elapsed_ns",
                  JsonOnly("reason"),
                  "unit",
                  JsonOnly("scale"),
                  CsvOnly("scale"),
                  "metric",
                  "metric_value",
                  "runs",
                  "stddev",
                  JsonOnly("min"),
                  JsonOnly("max"),
                  TextOnly("place"),
                  TextOnly("remarks")},
      .table = {
          {"time_ns"}, {"host"}, {"place"}, {"value", "", Style::kRight}, {"event"}, {"remarks"}}};
  shape.columns = JoinColumns({shape.columns, GroupColumns(grouper)});
  return shape;
}

void WriteCounters(const CounterSheet& sheet, ResultWriter& result) {
  std::map<std::string, double> medians;
  if (sheet.compares_hosts) medians = MediansByEvent(sheet.lines);
  for (const CounterLine& line : sheet.lines)
    AddRow(sheet, line, medians[line.total.event], result);
  result.EndTable(sheet.time_ns || sheet.lines.empty() ? "" : ElapsedText(sheet));
}

}  // namespace tracerd::inline reports::inline counters
