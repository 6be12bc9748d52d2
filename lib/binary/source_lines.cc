#include "lib/binary/source_lines.h"

#include <dwarf.h>

#include <algorithm>
#include <filesystem>

#include "lib/binary/demangle.h"

namespace tracerd::inline binary {
namespace {

constexpr int kDeepestEntry = 512;
// What libdw holds for each row of a line table.
constexpr size_t kLineBytes = 48;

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

void NameFunction(Dwarf_Die& entry, SourceLocation& location) {
  const char* symbol = TextOf(entry, DW_AT_linkage_name);
  if (symbol == nullptr) symbol = TextOf(entry, DW_AT_MIPS_linkage_name);
  const char* plain = TextOf(entry, DW_AT_name);
  if (symbol != nullptr) location.function = Demangle(symbol);
  if (symbol != nullptr && location.function != symbol) {
    location.raw_name = symbol;
  } else if (plain != nullptr) {
    // In C a linkage name is an internal alias, such as __GI___libc_malloc.
    location.function = plain;
  }
}

std::string FullPath(Dwarf_Die& unit, const char* file) {
  if (file == nullptr) return "";
  const char* directory = file[0] == '/' ? nullptr : TextOf(unit, DW_AT_comp_dir);
  std::string path = file;
  if (directory != nullptr && directory[0] == '/') path = std::string(directory) + "/" + file;
  if (path.find("./") == std::string::npos) return path;
  return std::filesystem::path(path).lexically_normal().string();
}

SourceLocation LineAt(Dwarf_Die& unit, uint64_t address) {
  Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
  int line = 0;
  if (row == nullptr || dwarf_lineno(row, &line) != 0) return {};
  return {.file = FullPath(unit, dwarf_linesrc(row, nullptr, nullptr)),
          .line = static_cast<uint32_t>(line)};
}

SourceLocation CallSiteOf(Dwarf_Die& unit, Dwarf_Die& inlined) {
  SourceLocation site{.line =
                          static_cast<uint32_t>(NumberOf(inlined, DW_AT_call_line).value_or(0))};
  Dwarf_Files* files = nullptr;
  const std::optional<Dwarf_Word> file = NumberOf(inlined, DW_AT_call_file);
  if (file && dwarf_getsrcfiles(&unit, &files, nullptr) == 0) {
    site.file = FullPath(unit, dwarf_filesrc(files, *file, nullptr, nullptr));
  }
  return site;
}

// Types count, since lambdas and Rust's methods are defined inside them.
bool MayHoldCode(int tag) {
  return tag == DW_TAG_lexical_block || tag == DW_TAG_namespace || tag == DW_TAG_module ||
         tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
         tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

}  // namespace

std::vector<SourceLocation> SourceLines::Locate(uint64_t address, bool name_outermost) {
  std::optional<Dwarf_Die> unit = FindUnit(address);
  if (!unit) return {};
  std::vector<Dwarf_Die> scopes = ScopesAt(*unit, address);
  std::vector<SourceLocation> locations = {LineAt(*unit, address)};
  for (size_t i = scopes.size(); i-- > 1;) {
    NameFunction(scopes[i], locations.back());
    if (locations.back().function.empty()) locations.pop_back();
    locations.push_back(CallSiteOf(*unit, scopes[i]));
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
      AddRanges(unit, 0, *unit_ranges_);
    }
    std::ranges::sort(*unit_ranges_, {}, &Range::start);
  }
  const Range* range = FindRange(*unit_ranges_, address);
  if (range == nullptr || dwarf_offdie(dwarf_, range->entry, &unit) == nullptr) return std::nullopt;
  return unit;
}

std::vector<Dwarf_Die> SourceLines::ScopesAt(Dwarf_Die& unit_entry, uint64_t address) {
  const Unit& unit = IndexOf(unit_entry);
  std::vector<Dwarf_Die> scopes;
  const auto add = [&](const Range& range) {
    Dwarf_Die entry;
    if (dwarf_offdie(dwarf_, range.entry, &entry) != nullptr) scopes.push_back(entry);
  };
  if (const Range* function = FindRange(unit.functions, address)) {
    add(*function);
    for (const Range& range : unit.inlined[function->function]) {
      if (address >= range.start && address < range.end) add(range);
    }
  }
  return scopes;
}

const SourceLines::Unit& SourceLines::IndexOf(Dwarf_Die& unit_entry) {
  const auto [entry, is_new] = units_.try_emplace(dwarf_dieoffset(&unit_entry));
  if (is_new) {
    IndexChildren(unit_entry, std::nullopt, 0, entry->second);
    std::ranges::sort(entry->second.functions, {}, &Range::start);
    Dwarf_Lines* lines = nullptr;
    size_t count = 0;
    if (dwarf_getsrclines(&unit_entry, &lines, &count) == 0) memory_bytes_ += count * kLineBytes;
  }
  return entry->second;
}

void SourceLines::IndexChildren(Dwarf_Die& parent, std::optional<size_t> function, int depth,
                                Unit& unit) {
  Dwarf_Die child;
  if (depth > kDeepestEntry || dwarf_child(&parent, &child) != 0) return;
  do {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) {
      std::optional<size_t> inner;
      if (AddRanges(child, unit.inlined.size(), unit.functions)) {
        inner = unit.inlined.size();
        unit.inlined.emplace_back();
      }
      IndexChildren(child, inner, depth + 1, unit);
    } else if (tag == DW_TAG_inlined_subroutine && function) {
      AddRanges(child, 0, unit.inlined[*function]);
      IndexChildren(child, function, depth + 1, unit);
    } else if (MayHoldCode(tag)) {
      IndexChildren(child, function, depth + 1, unit);
    }
  } while (dwarf_siblingof(&child, &child) == 0);
}

bool SourceLines::AddRanges(Dwarf_Die& entry, size_t function, std::vector<Range>& ranges) {
  const size_t before = ranges.size();
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &start, &end)) > 0;) {
    // A linker leaves code that it discarded at address 0 or 1.
    if (start > 1 && start < end) ranges.push_back({start, end, dwarf_dieoffset(&entry), function});
  }
  memory_bytes_ += (ranges.size() - before) * sizeof(Range);
  return ranges.size() > before;
}

}  // namespace tracerd::inline binary
