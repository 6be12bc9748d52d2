#include "lib/formats/text_table.h"

#include <algorithm>

#include "lib/base/text.h"

namespace tracerd::inline formats {
namespace {

size_t Width(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

TextTable::TextTable(std::vector<Column> columns) : columns_(std::move(columns)) {}

void TextTable::AddRow(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back(std::move(cells));
}

void TextTable::Write(Output& out) const {
  std::vector<std::string> titles;
  std::vector<size_t> widths;
  for (const Column& column : columns_) {
    titles.push_back(Printable(column.title));
    widths.push_back(Width(titles.back()));
  }
  const bool has_titles = std::any_of(widths.begin(), widths.end(), std::identity());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  const auto write_row = [&](const std::vector<std::string>& row) {
    // Spaces are held back until text follows them, so that no line ends in any.
    size_t spaces = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      const size_t padding = widths[i] - Width(row[i]);
      if (columns_[i].align == kRight) spaces += padding;
      if (!row[i].empty()) out.Print("{:{}}{}", "", std::exchange(spaces, 0), row[i]);
      if (columns_[i].align == kLeft) spaces += padding;
      if (widths[i] > 0) spaces += 2;
    }
    out.Append('\n');
  };
  if (has_titles) write_row(titles);
  for (const auto& row : rows_) write_row(row);
}

}  // namespace tracerd::inline formats
