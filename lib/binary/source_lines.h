// Source lines and inlined calls by address. It reads only the DWARF that an address needs: a
// unit's functions when the unit is first hit, and a function's inlined calls when that is.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <elfutils/libdw.h>

#include <optional>
#include <string>
#include <vector>

#include "lib/binary/dwarf_data.h"
#include "lib/binary/line_table.h"
#include "lib/binary/names.h"

namespace tracerd::inline binary {

class SourceLines {
 public:
  // `dwarf` must have a handle, and outlive this.
  explicit SourceLines(const DwarfData& dwarf);

  // Innermost first; empty if no unit covers `address`. The last has no `function` unless
  // `name_outermost`, as a symbol usually names it better.
  std::vector<SourceLocation> Locate(uint64_t address, bool name_outermost);
  size_t memory_bytes() const { return memory_bytes_; }

 private:
  struct Range {
    uint64_t start;
    uint64_t end;
    Dwarf_Off entry;
  };
  struct Unit {
    LineTable lines;
    // By address: the functions in the unit's outermost `levels` of nesting.
    std::vector<Range> functions;
    int levels = 0;
  };

  std::optional<Dwarf_Die> FindUnit(uint64_t address);
  Unit& IndexOf(Dwarf_Die& unit_entry);
  const Range* FindFunction(Dwarf_Die& unit_entry, Unit& unit, uint64_t address);
  void AddFunctions(Dwarf_Die& parent, int levels, Unit& unit);
  // The function, then each call inlined at `address`.
  std::vector<Dwarf_Die> ScopesAt(const Range& function, uint64_t address);
  void AddInlinedCalls(Dwarf_Die& parent, int levels, std::vector<Range>& calls);
  void NameFunction(Dwarf_Die& entry, SourceLocation& location);

  Dwarf* dwarf_;
  LineTable::Sections sections_;
  std::optional<std::vector<Range>> unit_ranges_;
  absl::node_hash_map<Dwarf_Off, Unit> units_;
  // For each function, outer calls before the calls inside them.
  absl::flat_hash_map<Dwarf_Off, std::vector<Range>> inlined_calls_;
  // By the symbol's place in the file.
  absl::flat_hash_map<const char*, std::string> demangled_;
  size_t memory_bytes_ = 0;
};

}  // namespace tracerd::inline binary
