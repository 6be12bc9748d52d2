#include "lib/binary/elf_symbols.h"

#include <elf.h>

#include "lib/binary/bytes.h"

namespace tracerd::inline binary {

ElfSymbols::ElfSymbols(const ElfFile& file, uint32_t section_type)
    : file_(file), entry_size_(file.is_64_bit() ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym)) {
  for (const ElfSection& section : file.sections()) {
    if (section.type != section_type) continue;
    if (const ElfSection* names = SectionAt(section.link)) {
      entries_ = file.SectionBytes(section);
      names_ = file.SectionBytes(*names);
    }
    return;
  }
}

const ElfSection* ElfSymbols::SectionAt(size_t index) const {
  // The list leaves out section 0.
  return index - 1 < file_.sections().size() ? &file_.sections()[index - 1] : nullptr;
}

ElfSymbol ElfSymbols::operator[](size_t index) const {
  const auto convert = [this](const auto& entry) {
    const std::string_view name = entry.st_name != 0 ? TextAt(names_, entry.st_name) : "";
    // In a .symtab a name carries its version, as in memcpy@@GLIBC_2.14.
    return ElfSymbol{
        .name = name.substr(0, name.find('@')),
        .address = entry.st_value,
        .size = entry.st_size,
        .type = static_cast<uint8_t>(ELF64_ST_TYPE(entry.st_info)),
        .binding = static_cast<uint8_t>(ELF64_ST_BIND(entry.st_info)),
        .section = entry.st_shndx < SHN_LORESERVE ? SectionAt(entry.st_shndx) : nullptr};
  };
  return file_.is_64_bit() ? convert(LoadAt<Elf64_Sym>(entries_, index * entry_size_))
                           : convert(LoadAt<Elf32_Sym>(entries_, index * entry_size_));
}

}  // namespace tracerd::inline binary
