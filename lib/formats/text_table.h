// Aligned columns for a terminal. Cells may hold any bytes: they are made printable.
#pragma once

#include <string>
#include <vector>

#include "lib/base/output.h"

namespace tracerd::inline formats {

class TextTable {
 public:
  enum Align { kLeft, kRight };
  struct Column {
    std::string title;
    Align align = kLeft;
  };

  // The title row is left out if every title is empty.
  explicit TextTable(std::vector<Column> columns);

  void AddRow(std::vector<std::string> cells);
  bool empty() const { return rows_.empty(); }
  void Write(Output& out) const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace tracerd::inline formats
