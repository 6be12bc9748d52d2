// What one page of the screen lists, apart from how it is drawn.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tracerd::inline top {

struct SheetColumn {
  std::string title;
  // For text, the least: such columns share what the others leave.
  int width = 0;
  bool is_text = false;
  // On a narrow screen, the columns with the highest of these go first; those with 0 never do.
  int dispensable = 0;
};

struct SheetCell {
  // Printable.
  std::string text;
  // What a column of numbers is sorted by.
  double value = 0;
  // It is high enough to need attention.
  bool is_alarming = false;
};

struct SheetRow {
  // What stays selected as the rows change places.
  std::string key;
  // Of the process, thread or function.
  uint32_t id = 0;
  std::vector<SheetCell> cells;
};

struct Sheet {
  // Keeps the rows in which some cell of text or an id holds `filter`, whatever its case.
  void Filter(const std::string& filter);
  // Numbers go from the highest, and text from A.
  void Sort(size_t column, bool reversed);
  // The width of each column on a screen of `columns`; 0 for one that is left out.
  std::vector<int> Widths(int screen_width) const;

  std::vector<SheetColumn> columns;
  std::vector<SheetRow> rows;
  // The line above the table, and what stands in for a table without rows.
  std::string summary;
  std::string if_empty;
};

}  // namespace tracerd::inline top
