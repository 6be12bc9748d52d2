#include "client/top/sheet.h"

#include <algorithm>
#include <numeric>

#include "lib/base/text.h"

namespace tracerd::inline top {

void Sheet::Filter(const std::string& filter) {
  if (filter.empty()) return;
  const std::string wanted = Lowercase(filter);
  std::erase_if(rows, [&](const SheetRow& row) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::string& text = row.cells[i].text;
      if (columns[i].is_text ? Lowercase(text).find(wanted) != text.npos : text == wanted)
        return false;
    }
    return true;
  });
}

void Sheet::Sort(size_t column, bool reversed) {
  std::ranges::stable_sort(rows, [&](const SheetRow& a, const SheetRow& b) {
    const SheetCell& first = (reversed ? b : a).cells[column];
    const SheetCell& second = (reversed ? a : b).cells[column];
    return columns[column].is_text ? first.text < second.text : first.value > second.value;
  });
}

std::vector<int> Sheet::Widths(int screen_width) const {
  std::vector<int> widths;
  for (const SheetColumn& column : columns) widths.push_back(column.width);
  const auto spare = [&] {
    return screen_width + 1 - std::accumulate(widths.begin(), widths.end(), 0) -
           static_cast<int>(widths.size() - std::ranges::count(widths, 0));
  };
  for (int rank = static_cast<int>(columns.size()); rank > 0 && spare() < 0; --rank) {
    for (size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].dispensable == rank) widths[i] = 0;
    }
  }
  std::vector<int> wanted(columns.size());
  for (const SheetRow& row : rows) {
    for (size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].is_text) wanted[i] = std::max<int>(wanted[i], std::ssize(row.cells[i].text));
    }
  }
  // The columns of text grow in turn, until each holds its longest cell.
  for (int left = spare(), before = -1; left > 0 && left != before;) {
    before = left;
    for (size_t i = 0; i < columns.size() && left > 0; ++i) {
      if (widths[i] == 0 || widths[i] >= wanted[i]) continue;
      ++widths[i];
      --left;
    }
  }
  return widths;
}

}  // namespace tracerd::inline top
