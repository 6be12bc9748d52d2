#include "lib/binary/dwarf_data.h"

#include <elfutils/libdw.h>
#include <endian.h>
#include <gelf.h>
#include <libdeflate.h>
#include <zstd.h>

#include <new>

#include "lib/base/units.h"
#include "lib/binary/bytes.h"

namespace tracerd::inline binary {
namespace {

constexpr uint32_t kZstdCompression = 2;
constexpr uint64_t kLargestSection = 4 * kGiB;

// Sections that describe variables and macros, or index names, are not needed.
bool IsUnused(std::string_view section) {
  return section.starts_with(".debug_loc") || section.starts_with(".debug_mac") ||
         section.starts_with(".debug_pub") || section == ".debug_names";
}

bool IsDwarf(const ElfSection& section) {
  return section.name.starts_with(".debug_") || section.name.starts_with(".zdebug_");
}

uint64_t ExpandedSize(const ElfFile& file, const ElfSection& section) {
  const std::string_view stored = file.SectionBytes(section);
  // These begin with "ZLIB" and their size.
  if (section.name.starts_with(".zdebug_")) return be64toh(LoadAt<uint64_t>(stored, 4));
  if ((section.flags & SHF_COMPRESSED) == 0) return stored.size();
  return file.is_64_bit() ? LoadAt<Elf64_Chdr>(stored, 0).ch_size
                          : LoadAt<Elf32_Chdr>(stored, 0).ch_size;
}

// Changes the type that libdw sees.
void SetType(const ElfFile& file, const ElfSection& section, uint32_t type) {
  Elf_Scn* handle = elf_getscn(file.handle(), section.index);
  GElf_Shdr header;
  if (gelf_getshdr(handle, &header) == nullptr) return;
  header.sh_type = type;
  gelf_update_shdr(handle, &header);
}

bool Expand(uint32_t compression, std::string_view packed, char* out, size_t size) {
  if (compression == kZstdCompression) {
    return ZSTD_decompress(out, size, packed.data(), packed.size()) == size;
  }
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  return compression == ELFCOMPRESS_ZLIB && inflater &&
         libdeflate_zlib_decompress(inflater.get(), packed.data(), packed.size(), out, size,
                                    nullptr) == LIBDEFLATE_SUCCESS;
}

}  // namespace

bool HasDwarfSection(const ElfFile& file, std::string_view suffix) {
  return !file.SectionBytes(fmt::format(".debug_{}", suffix)).empty() ||
         !file.SectionBytes(fmt::format(".zdebug_{}", suffix)).empty();
}

uint64_t UsedDwarfBytes(const ElfFile& file) {
  uint64_t bytes = 0;
  for (const ElfSection& section : file.sections()) {
    if (!IsDwarf(section) || IsUnused(section.name)) continue;
    bytes += std::min(ExpandedSize(file, section), kLargestSection);
  }
  return bytes;
}

// libdw looks at the sections only as it begins, so the others are hidden for just that long.
DwarfData::DwarfData(const ElfFile& file, FramesOnly /*unused*/) : file_(file) {
  std::vector<std::pair<const ElfSection*, uint32_t>> hidden;
  for (const ElfSection& section : file.sections()) {
    GElf_Shdr header;
    if (section.name == ".debug_frame" || section.name == ".zdebug_frame") {
      if ((section.flags & SHF_COMPRESSED) != 0) PrepareSection(file, section);
    } else if (IsDwarf(section) &&
               gelf_getshdr(elf_getscn(file.handle(), section.index), &header) != nullptr) {
      hidden.emplace_back(&section, header.sh_type);
      SetType(file, section, SHT_NOBITS);
    }
  }
  dwarf_ = dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr);
  for (const auto& [section, type] : hidden) SetType(file, *section, type);
}

DwarfData::DwarfData(const ElfFile& file, const ElfFile* supplement) : file_(file) {
  dwarf_ = Begin(file);
  if (dwarf_ != nullptr && supplement != nullptr) supplement_ = Begin(*supplement);
  if (supplement_ != nullptr) dwarf_setalt(dwarf_, supplement_);
}

DwarfData::~DwarfData() {
  dwarf_end(dwarf_);
  dwarf_end(supplement_);
}

std::string_view DwarfData::Section(std::string_view suffix) const {
  const ElfSection* section = file_.FindSection(fmt::format(".debug_{}", suffix));
  // libdw has expanded these in place.
  if (section == nullptr) section = file_.FindSection(fmt::format(".zdebug_{}", suffix));
  if (section == nullptr) return {};
  const Elf_Data* data = elf_getdata(elf_getscn(file_.handle(), section->index), nullptr);
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const char*>(data->d_buf), data->d_size};
}

Dwarf* DwarfData::Begin(const ElfFile& file) {
  for (const ElfSection& section : file.sections()) {
    if (section.name.starts_with(".debug_") && (section.flags & SHF_COMPRESSED) != 0) {
      PrepareSection(file, section);
    }
  }
  return dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr);
}

// Left to itself, libdw inflates every section, used or not, with the much slower zlib, and
// before elfutils 0.189 cannot read zstd. So it is shown each one expanded already, or as absent.
void DwarfData::PrepareSection(const ElfFile& file, const ElfSection& section) {
  Elf_Scn* handle = elf_getscn(file.handle(), section.index);
  GElf_Shdr header;
  GElf_Chdr compression;
  if (gelf_getshdr(handle, &header) == nullptr || gelf_getchdr(handle, &compression) == nullptr) {
    return;
  }
  const std::string_view stored = file.SectionBytes(section);
  const size_t header_size = file.is_64_bit() ? sizeof(Elf64_Chdr) : sizeof(Elf32_Chdr);
  Elf_Data* data = elf_getdata(handle, nullptr);
  std::unique_ptr<char[]> bytes;
  if (!IsUnused(section.name) && data != nullptr && stored.size() > header_size &&
      compression.ch_size <= kLargestSection) {
    bytes.reset(new (std::nothrow) char[compression.ch_size]);
  }
  if (bytes &&
      Expand(compression.ch_type, stored.substr(header_size), bytes.get(), compression.ch_size)) {
    data->d_buf = bytes.get();
    data->d_size = compression.ch_size;
    data->d_type = ELF_T_BYTE;
    expanded_bytes_ += compression.ch_size;
    expanded_.push_back(std::move(bytes));
  } else {
    header.sh_type = SHT_NOBITS;
  }
  header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
  gelf_update_shdr(handle, &header);
}

}  // namespace tracerd::inline binary
