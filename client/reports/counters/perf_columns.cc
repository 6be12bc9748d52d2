#include "client/reports/counters/perf_columns.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/formats/csv.h"

namespace tracerd::inline reports::inline counters {
namespace {

// perf quotes nothing, and its readers only split, so a name must not hold the separator.
std::string NameCell(std::string_view name, std::string_view separator) {
  std::string text = Printable(name);
  for (char& c : text) {
    if (c == ',' || c == '"' || separator.find(c) != std::string_view::npos) c = '_';
  }
  Output cell;
  CsvWriter(cell).Text(text);
  return std::string(cell.contents());
}

std::string ValueCell(const CounterTotal& total) {
  if (total.status() == CounterStatus::kUnsupported) return "<not supported>";
  if (!total.has_value()) return "<not counted>";
  const double scale = total.unit == "ns" ? 1.0 / kMillisecond : total.scale;
  return scale == 1 ? std::to_string(total.reading.value)
                    : fmt::format("{:.2f}", static_cast<double>(total.reading.value) * scale);
}

}  // namespace

void WritePerfColumns(const CounterSheet& sheet, std::string_view separator, Output& out) {
  for (const CounterLine& line : sheet.lines) {
    const StreamInfo& stream = *sheet.streams.at(line.key.stream);
    const CounterTotal& total = line.total;
    const CounterPlace& place = line.key.place;
    std::vector<std::string> cells;
    if (sheet.time_ns) {
      const uint64_t since_ns = *sheet.time_ns - std::min(*sheet.time_ns, stream.header.start_ns());
      cells.push_back(fmt::format("{}.{:09}", since_ns / kSecond, since_ns % kSecond));
    }
    if (!stream.host.empty()) cells.push_back(NameCell(stream.host, separator));
    if (place.cpu) cells.push_back(fmt::format("CPU{}", *place.cpu));
    if (place.tid)
      cells.push_back(fmt::format("{}-{}", NameCell(total.comm, separator), *place.tid));
    for (const std::string& value : place.group) cells.push_back(NameCell(value, separator));
    cells.push_back(ValueCell(total));
    cells.push_back(total.unit == "ns" ? "msec" : NameCell(total.unit, separator));
    cells.push_back(NameCell(total.event, separator));
    if (line.spread) cells.push_back(fmt::format("{:.2f}%", 100 * RelativeError(*line.spread)));
    cells.push_back(std::to_string(total.reading.running_ns));
    cells.push_back(fmt::format("{:.2f}", 100 * total.reading.coverage()));
    cells.push_back(line.derived ? fmt::format("{:.3f}", line.derived->value) : "");
    cells.push_back(line.derived ? line.derived->name : "");
    out.Print("{}\n", fmt::join(cells, separator));
  }
}

}  // namespace tracerd::inline reports::inline counters
