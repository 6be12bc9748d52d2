#include "lib/binary/source_lines.h"

#include <dwarf.h>

#include <algorithm>

#include "lib/binary/demangle.h"

namespace tracerd::inline binary {
namespace {

constexpr int kDeepestEntry = 512;
// What libdw holds for a C++ unit, mostly its abbreviations.
constexpr size_t kUnitBytes = 49152;

template <typename Range>
const Range* FindRange(const std::vector<Range>& ranges, uint64_t address) {
  const auto after = std::ranges::upper_bound(ranges, address, {}, &Range::start);
  return after != ranges.begin() && address < std::prev(after)->end ? &*std::prev(after) : nullptr;
}

const char* TextOf(Dwarf_Die& entry, unsigned attribute) {
  Dwarf_Attribute value;
  return dwarf_formstring(dwarf_attr_integrate(&entry, attribute, &value));
}

std::optional<Dwarf_Word> NumberOf(Dwarf_Die& entry, unsigned attribute) {
  Dwarf_Attribute value;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr(&entry, attribute, &value), &number) != 0) return std::nullopt;
  return number;
}

template <typename Range>
void AddRanges(Dwarf_Die& entry, std::vector<Range>& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &start, &end)) > 0;) {
    // A linker leaves code that it discarded at address 0 or 1.
    if (start > 1 && start < end) ranges.push_back({start, end, dwarf_dieoffset(&entry)});
  }
}

bool HasCode(Dwarf_Die& entry) {
  return dwarf_hasattr(&entry, DW_AT_low_pc) != 0 || dwarf_hasattr(&entry, DW_AT_ranges) != 0;
}

bool IsBlock(int tag) {
  return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block ||
         tag == DW_TAG_inlined_subroutine;
}

// Types count, since lambdas and Rust's methods are defined inside them.
bool MayHoldFunctions(int tag) {
  return tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
         tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
         IsBlock(tag);
}

}  // namespace

SourceLines::SourceLines(const DwarfData& dwarf)
    : dwarf_(dwarf.handle()),
      sections_{dwarf.Section("line"), dwarf.Section("line_str"), dwarf.Section("str")} {}

std::vector<SourceLocation> SourceLines::Locate(uint64_t address, bool name_outermost) {
  std::optional<Dwarf_Die> unit_entry = FindUnit(address);
  if (!unit_entry) return {};
  Unit& unit = IndexOf(*unit_entry);
  std::vector<SourceLocation> locations(1);
  if (const std::optional<LineTable::Line> line = unit.lines.Find(address)) {
    locations.back() = {.file = unit.lines.PathOf(line->file), .line = line->number};
  }
  const Range* function = FindFunction(*unit_entry, unit, address);
  if (function == nullptr) return locations;
  std::vector<Dwarf_Die> scopes = ScopesAt(*function, address);
  for (size_t i = scopes.size(); i-- > 1;) {
    NameFunction(scopes[i], locations.back());
    if (locations.back().function.empty()) locations.pop_back();
    locations.push_back(
        {.file = unit.lines.PathOf(NumberOf(scopes[i], DW_AT_call_file).value_or(UINT64_MAX)),
         .line = static_cast<uint32_t>(NumberOf(scopes[i], DW_AT_call_line).value_or(0))});
  }
  if (name_outermost && !scopes.empty()) NameFunction(scopes.front(), locations.back());
  return locations;
}

std::optional<Dwarf_Die> SourceLines::FindUnit(uint64_t address) {
  Dwarf_Die unit;
  if (dwarf_addrdie(dwarf_, address, &unit) != nullptr) return unit;
  // dwarf_addrdie needs .debug_aranges, in which clang and Go do not list their units.
  if (!unit_ranges_) {
    unit_ranges_.emplace();
    for (Dwarf_CU* at = nullptr;
         dwarf_get_units(dwarf_, at, &at, nullptr, nullptr, &unit, nullptr) == 0;) {
      AddRanges(unit, *unit_ranges_);
    }
    std::ranges::sort(*unit_ranges_, {}, &Range::start);
    memory_bytes_ += unit_ranges_->size() * sizeof(Range);
  }
  const Range* range = FindRange(*unit_ranges_, address);
  if (range == nullptr || dwarf_offdie(dwarf_, range->entry, &unit) == nullptr) return std::nullopt;
  return unit;
}

SourceLines::Unit& SourceLines::IndexOf(Dwarf_Die& unit_entry) {
  const Dwarf_Off key = dwarf_dieoffset(&unit_entry);
  if (const auto known = units_.find(key); known != units_.end()) return known->second;
  Dwarf_Attribute value;
  Dwarf_Word offset = UINT64_MAX;
  dwarf_formudata(dwarf_attr(&unit_entry, DW_AT_stmt_list, &value), &offset);
  const char* directory = TextOf(unit_entry, DW_AT_comp_dir);
  Unit unit{LineTable(sections_, offset, directory != nullptr ? directory : "")};
  memory_bytes_ += kUnitBytes + unit.lines.memory_bytes();
  return units_.emplace(key, std::move(unit)).first->second;
}

// GCC puts nearly every function at the top of its unit, and most of a unit's entries lie deeper.
// Other compilers nest functions in namespaces, so a miss searches the whole unit.
const SourceLines::Range* SourceLines::FindFunction(Dwarf_Die& unit_entry, Unit& unit,
                                                    uint64_t address) {
  while (true) {
    const Range* function = FindRange(unit.functions, address);
    if (function != nullptr || unit.levels == kDeepestEntry) return function;
    memory_bytes_ -= unit.functions.size() * sizeof(Range);
    unit.functions.clear();
    unit.levels = unit.levels == 0 ? 1 : kDeepestEntry;
    AddFunctions(unit_entry, unit.levels, unit);
    std::ranges::sort(unit.functions, {}, &Range::start);
    memory_bytes_ += unit.functions.size() * sizeof(Range);
  }
}

void SourceLines::AddFunctions(Dwarf_Die& parent, int levels, Unit& unit) {
  Dwarf_Die child;
  if (levels == 0 || dwarf_child(&parent, &child) != 0) return;
  do {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram && HasCode(child)) AddRanges(child, unit.functions);
    if (MayHoldFunctions(tag)) AddFunctions(child, levels - 1, unit);
  } while (dwarf_siblingof(&child, &child) == 0);
}

std::vector<Dwarf_Die> SourceLines::ScopesAt(const Range& function, uint64_t address) {
  Dwarf_Die entry;
  if (dwarf_offdie(dwarf_, function.entry, &entry) == nullptr) return {};
  std::vector<Dwarf_Die> scopes = {entry};
  const auto [calls, is_new] = inlined_calls_.try_emplace(function.entry);
  if (is_new) {
    AddInlinedCalls(entry, kDeepestEntry, calls->second);
    calls->second.shrink_to_fit();
    memory_bytes_ += sizeof(*calls) + calls->second.size() * sizeof(Range);
  }
  for (const Range& call : calls->second) {
    if (address < call.start || address >= call.end) continue;
    if (dwarf_offdie(dwarf_, call.entry, &entry) != nullptr) scopes.push_back(entry);
  }
  return scopes;
}

void SourceLines::AddInlinedCalls(Dwarf_Die& parent, int levels, std::vector<Range>& calls) {
  Dwarf_Die child;
  if (levels == 0 || dwarf_child(&parent, &child) != 0) return;
  do {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_inlined_subroutine) AddRanges(child, calls);
    if (IsBlock(tag)) AddInlinedCalls(child, levels - 1, calls);
  } while (dwarf_siblingof(&child, &child) == 0);
}

void SourceLines::NameFunction(Dwarf_Die& entry, SourceLocation& location) {
  const char* symbol = TextOf(entry, DW_AT_linkage_name);
  if (symbol == nullptr) symbol = TextOf(entry, DW_AT_MIPS_linkage_name);
  if (symbol != nullptr) {
    const auto [known, is_new] = demangled_.try_emplace(symbol);
    if (is_new) {
      known->second = Demangle(symbol);
      memory_bytes_ += sizeof(*known) + known->second.size();
    }
    location.function = known->second;
  }
  if (symbol != nullptr && location.function != symbol) {
    location.raw_name = symbol;
  } else if (const char* plain = TextOf(entry, DW_AT_name)) {
    // In C a linkage name is an internal alias, such as __GI___libc_malloc.
    location.function = plain;
  }
}

}  // namespace tracerd::inline binary
