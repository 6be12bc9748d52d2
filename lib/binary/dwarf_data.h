// A file's DWARF, opened with libdw.
#pragma once

#include <memory>
#include <vector>

#include "lib/binary/elf_file.h"

struct Dwarf;

namespace tracerd::inline binary {

// Whether the file holds the DWARF section of that suffix, such as "info", compressed or not.
bool HasDwarfSection(const ElfFile& file, std::string_view suffix);
// The size, once expanded, of the sections that source lines and inlined calls are read from.
uint64_t UsedDwarfBytes(const ElfFile& file);

class DwarfData {
 public:
  // Both files must outlive this object. `supplement` is dwz's shared debug file, and may be null.
  DwarfData(const ElfFile& file, const ElfFile* supplement);
  // Only .debug_frame, which is all that unwinding needs. The other sections are not expanded.
  struct FramesOnly {};
  DwarfData(const ElfFile& file, FramesOnly /*unused*/);
  DwarfData(const DwarfData&) = delete;
  DwarfData& operator=(const DwarfData&) = delete;
  ~DwarfData();

  // Null if the file has no readable DWARF.
  Dwarf* handle() const { return dwarf_; }
  // The expanded contents of the section of that suffix, such as "line"; empty if there is none.
  std::string_view Section(std::string_view suffix) const;
  size_t memory_bytes() const { return expanded_bytes_; }

 private:
  Dwarf* Begin(const ElfFile& file);
  void PrepareSection(const ElfFile& file, const ElfSection& section);

  const ElfFile& file_;
  std::vector<std::unique_ptr<char[]>> expanded_;
  size_t expanded_bytes_ = 0;
  Dwarf* dwarf_ = nullptr;
  Dwarf* supplement_ = nullptr;
};

}  // namespace tracerd::inline binary
