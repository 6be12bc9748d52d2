#include "lib/formats/result_writer.h"

#include <algorithm>

#include "lib/base/units.h"
#include "lib/formats/text_table.h"

namespace tracerd::inline formats {

ResultColumns JoinColumns(std::initializer_list<ResultColumns> lists) {
  ResultColumns all;
  for (const ResultColumns& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

ResultWriter::ResultWriter(Output& out, Format format, ResultShape shape)
    : out_(out),
      format_(format),
      shape_(std::move(shape)),
      json_(out),
      csv_(out),
      styles_(shape_.columns.size()) {
  const ResultColumns& columns = shape_.columns;
  for (const TableColumn& shown : shape_.table) {
    const auto column =
        std::ranges::find(columns.rbegin(), columns.rend(), shown.key, &ResultColumn::key);
    places_.push_back(columns.rend() - column - 1);
    styles_.at(places_.back()) = shown.style;
  }
}

void ResultWriter::WriteHeader() {
  if (format_ != Format::kCsv || std::exchange(wrote_header_, true)) return;
  for (const ResultColumn& column : shape_.columns) {
    if (column.in_csv) csv_.Text(column.key);
  }
  csv_.EndRow();
}

bool ResultWriter::StartCell() {
  if (next_ == 0 && format_ == Format::kJson) json_.BeginLine(shape_.type);
  if (next_ == 0 && is_text()) rows_.emplace_back(shape_.columns.size());
  const ResultColumn& column = shape_.columns.at(next_++);
  if (is_text()) return styles_[next_ - 1].has_value();
  return format_ == Format::kJson ? column.in_json : column.in_csv;
}

void ResultWriter::EndRow() {
  next_ = 0;
  if (format_ == Format::kJson) json_.EndLine();
  if (format_ == Format::kCsv) csv_.EndRow();
}

void ResultWriter::Write(std::string_view text) {
  if (format_ == Format::kJson) Key().String(text);
  if (format_ == Format::kCsv) csv_.Text(text);
  if (is_text()) TextCell() = text;
}

void ResultWriter::Write(bool value) {
  format_ == Format::kJson ? void(Key().Bool(value)) : Write(value ? "true" : "false");
}

void ResultWriter::Write(double value) {
  if (format_ == Format::kJson) Key().Real(value);
  if (format_ == Format::kCsv) csv_.Real(value);
  if (!is_text()) return;
  TextCell() = styles_[next_ - 1] == Style::kPercent ? fmt::format("{:.2f}%", 100 * value)
                                                     : fmt::format("{:.1f}", value);
}

void ResultWriter::WriteUnsigned(uint64_t value) {
  if (format_ == Format::kJson) Key().Number(value);
  if (format_ == Format::kCsv) csv_.Number(value);
  if (!is_text()) return;
  const std::optional<Style> style = styles_[next_ - 1];
  TextCell() = style == Style::kCount      ? FormatCount(value)
               : style == Style::kDuration ? FormatDuration(value)
                                           : std::to_string(value);
}

void ResultWriter::WriteSigned(int64_t value) {
  value >= 0 ? WriteUnsigned(value) : Write(DecimalCell{fmt::format_int(value).c_str()});
}

void ResultWriter::Write(std::nullopt_t) {
  format_ == Format::kJson ? void(Key().Null()) : Write(is_text() ? "-" : "");
}

void ResultWriter::Write(AddressCell cell) {
  if (format_ == Format::kJson) Key().Address(cell.value);
  if (format_ == Format::kCsv) csv_.Address(cell.value);
  if (is_text()) TextCell() = fmt::format("{:#x}", cell.value);
}

void ResultWriter::Write(DecimalCell cell) {
  format_ == Format::kJson ? void(Key().Raw(cell.digits)) : Write(cell.digits);
}

void ResultWriter::Write(BitCell cell) {
  format_ == Format::kCsv ? WriteUnsigned(cell.value) : Write(cell.value);
}

void ResultWriter::EndTable(std::string_view footer) {
  if (!is_text()) return;
  std::vector<TextTable::Column> columns;
  for (size_t i = 0; i < places_.size(); ++i) {
    const TableColumn& column = shape_.table[i];
    const bool shown = !column.optional || std::ranges::any_of(rows_, [&](const auto& row) {
      return row[places_[i]].has_value();
    });
    // A column with no title and no cells takes no room.
    columns.push_back({shown ? column.title : "",
                       column.style == Style::kLeft ? TextTable::kLeft : TextTable::kRight});
  }
  TextTable table(std::move(columns));
  for (const auto& row : std::exchange(rows_, {})) {
    std::vector<std::string> cells;
    for (const size_t place : places_) cells.push_back(row[place].value_or(""));
    table.AddRow(std::move(cells));
  }
  table.Write(out_);
  out_.Append(footer);
}

}  // namespace tracerd::inline formats
