#include "client/reports/listing.h"

#include "client/reports/destination.h"
#include "lib/base/units.h"
#include "lib/formats/record_writer.h"
#include "lib/formats/text_table.h"

namespace tracerd::inline reports {
namespace {

std::string Title(std::string key) {
  if (key.ends_with("_ns") || key.ends_with("_bytes")) key.resize(key.rfind('_'));
  for (char& c : key) c = c == '_' ? ' ' : static_cast<char>(std::toupper(c));
  return key;
}

std::string CellText(const std::string& key, const Listing::Cell& cell) {
  const auto* number = std::get_if<uint64_t>(&cell);
  if (number == nullptr) return std::get<std::string>(cell);
  if (key.ends_with("_ns")) return *number == 0 ? "-" : FormatDuration(*number);
  return key.ends_with("_bytes") ? FormatSize(*number) : std::to_string(*number);
}

}  // namespace

std::vector<Option> Listing::Options() { return OutputOptions(TableFormats()); }

void Listing::WriteText(Output& out) const {
  if (rows_.empty()) return;
  const size_t beside = keys_.size() - (last_goes_below_ ? 1 : 0);
  std::vector<TextTable::Column> columns = {{rows_.front().host.empty() ? "" : "HOST"}};
  for (size_t i = 0; i < beside; ++i) {
    const bool is_number = std::holds_alternative<uint64_t>(rows_.front().cells[i]);
    columns.push_back({Title(keys_[i]), is_number ? TextTable::kRight : TextTable::kLeft});
  }
  TextTable table(std::move(columns));
  for (const Row& row : rows_) {
    std::vector<std::string> cells = {row.host};
    for (size_t i = 0; i < beside; ++i) cells.push_back(CellText(keys_[i], row.cells[i]));
    table.AddRow(std::move(cells));
    const std::string last = last_goes_below_ ? CellText(keys_.back(), row.cells.back()) : "";
    if (last.empty()) continue;
    std::vector<std::string> below(beside);
    below.push_back(keys_.back() + ": " + last);
    table.AddRow(std::move(below));
  }
  table.Write(out);
}

void Listing::WriteRecords(Output& out, bool csv) const {
  RecordWriter records(out, csv ? RecordWriter::kCsv : RecordWriter::kJson, type_, keys_);
  for (const Row& row : rows_) {
    records.Begin(row.host);
    for (const Cell& cell : row.cells) {
      const auto* number = std::get_if<uint64_t>(&cell);
      number ? records.Number(*number) : records.Text(std::get<std::string>(cell));
    }
    records.End();
  }
}

Status Listing::Write(const Arguments& arguments) const {
  return WriteResult(arguments, TableFormats(), [this](Format format, Output& out) {
    format == Format::kText ? WriteText(out) : WriteRecords(out, format == Format::kCsv);
  });
}

}  // namespace tracerd::inline reports
