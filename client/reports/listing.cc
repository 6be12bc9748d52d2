#include "client/reports/listing.h"

#include "client/reports/destination.h"
#include "lib/base/units.h"
#include "lib/formats/result_writer.h"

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

void Listing::Write(Format format, Output& out) const {
  if (rows_.empty() && format == Format::kText) return;
  const bool moves_last = last_goes_below_ && format == Format::kText;
  ResultShape shape{type_, {"host"}, {Optional("host", "HOST")}};
  for (size_t i = 0; i < keys_.size() - moves_last; ++i) {
    const bool is_number =
        !rows_.empty() && std::holds_alternative<uint64_t>(rows_.front().cells[i]);
    shape.columns.emplace_back(keys_[i]);
    shape.table.push_back({keys_[i], Title(keys_[i]), is_number ? Style::kRight : Style::kLeft});
  }
  const size_t width = shape.table.size() - 1;
  ResultWriter result(out, format, std::move(shape));
  result.WriteHeader();
  for (const Row& row : rows_) {
    result.Put(NonEmpty(row.host));
    for (size_t i = 0; i < width; ++i) {
      std::visit([&](const auto& value) { result.Put(ShownAs{value, CellText(keys_[i], value)}); },
                 row.cells[i]);
    }
    result.Row();
    const std::string last = moves_last ? CellText(keys_.back(), row.cells.back()) : "";
    if (last.empty()) continue;
    for (size_t i = 0; i < width; ++i) result.Put(NonEmpty(""));
    result.Row(keys_.back() + ": " + last);
  }
  result.EndTable();
}

Status Listing::Write(const Arguments& arguments) const {
  return WriteResult(arguments, TableFormats(),
                     [this](Format format, Output& out) { Write(format, out); });
}

}  // namespace tracerd::inline reports
