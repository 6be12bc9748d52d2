// One compilation unit's table of source lines, for DWARF 2 to 5.
//
// The table is a program that gives rows in order of address. libdw runs it, and keeps and sorts
// every row, which takes some 30 ms and 2 MB for a large C++ unit. This keeps only the places from
// which the program can be resumed, and runs a few rows of it for each look-up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tracerd::inline binary {

class LineTable {
 public:
  // The contents of .debug_line, .debug_line_str and .debug_str. They must outlive the table.
  struct Sections {
    std::string_view lines;
    std::string_view line_strings;
    std::string_view strings;
  };
  struct Line {
    uint64_t file = 1;
    uint32_t number = 1;
  };

  // `offset` and `directory` are the unit's DW_AT_stmt_list and DW_AT_comp_dir. A damaged table has
  // the rows before the damage.
  LineTable(const Sections& sections, uint64_t offset, std::string_view directory);

  std::optional<Line> Find(uint64_t address) const;
  // Empty if the table has no such file.
  std::string PathOf(uint64_t file) const;
  size_t memory_bytes() const;

 private:
  class Cursor;
  struct Row {
    uint64_t address = 0;
    Line line;
    bool ends_sequence = false;
  };
  // The rows for the addresses from `first`'s up to `end`. The program goes on at `offset`.
  struct Stretch {
    Row first;
    uint64_t end = 0;
    size_t offset = 0;
  };
  struct Entry {
    std::string_view name;
    uint64_t directory = 0;
  };

  void ReadOldEntries(Cursor& header);
  static std::vector<Entry> ReadEntries(Cursor& header, const Sections& sections,
                                        size_t offset_size);
  bool NextRow(Cursor& program, Row& row) const;
  void FindStretches();

  std::string_view unit_directory_;
  std::string_view program_;
  uint8_t instruction_size_ = 1;
  int8_t line_base_ = 0;
  uint8_t line_range_ = 0;
  uint8_t first_special_opcode_ = 0;
  std::string_view operand_counts_;
  std::vector<Entry> directories_;
  std::vector<Entry> files_;
  std::vector<Stretch> stretches_;
};

}  // namespace tracerd::inline binary
