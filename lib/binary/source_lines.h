// Source lines and inlined calls by address. A compilation unit is indexed when it is first hit.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <elfutils/libdw.h>

#include <optional>
#include <vector>

#include "lib/binary/names.h"

namespace tracerd::inline binary {

class SourceLines {
 public:
  explicit SourceLines(Dwarf* dwarf) : dwarf_(dwarf) {}

  // Innermost first; empty if no unit covers `address`. The last has no `function` unless
  // `name_outermost`, as a symbol usually names it better.
  std::vector<SourceLocation> Locate(uint64_t address, bool name_outermost);
  size_t memory_bytes() const { return memory_bytes_; }

 private:
  struct Range {
    uint64_t start;
    uint64_t end;
    Dwarf_Off entry;
    // For a function, its list in Unit::inlined.
    size_t function;
  };
  struct Unit {
    // By address.
    std::vector<Range> functions;
    // For each function, outer calls before the calls inside them.
    std::vector<std::vector<Range>> inlined;
  };

  std::optional<Dwarf_Die> FindUnit(uint64_t address);
  const Unit& IndexOf(Dwarf_Die& unit_entry);
  // The function at `address`, then each call inlined there.
  std::vector<Dwarf_Die> ScopesAt(Dwarf_Die& unit_entry, uint64_t address);
  void IndexChildren(Dwarf_Die& parent, std::optional<size_t> function, int depth, Unit& unit);
  bool AddRanges(Dwarf_Die& entry, size_t function, std::vector<Range>& ranges);

  Dwarf* dwarf_;
  std::optional<std::vector<Range>> unit_ranges_;
  absl::flat_hash_map<Dwarf_Off, Unit> units_;
  size_t memory_bytes_ = 0;
};

}  // namespace tracerd::inline binary
