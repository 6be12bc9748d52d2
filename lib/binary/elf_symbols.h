// The raw entries of a .symtab or .dynsym.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/binary/elf_file.h"

namespace tracerd::inline binary {

struct ElfSymbol {
  std::string_view name;
  uint64_t address = 0;
  uint64_t size = 0;
  uint8_t type = 0;
  uint8_t binding = 0;
  // Null for an undefined or absolute symbol.
  const ElfSection* section = nullptr;
};

class ElfSymbols {
 public:
  // The file's first table of `section_type`, SHT_SYMTAB or SHT_DYNSYM; empty if it has none.
  ElfSymbols(const ElfFile& file, uint32_t section_type);

  size_t size() const { return entries_.size() / entry_size_; }
  // Past the end it gives a symbol without a name.
  ElfSymbol operator[](size_t index) const;

 private:
  const ElfSection* SectionAt(size_t index) const;

  const ElfFile& file_;
  size_t entry_size_;
  std::string_view entries_;
  std::string_view names_;
};

}  // namespace tracerd::inline binary
