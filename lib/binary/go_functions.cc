#include "lib/binary/go_functions.h"

#include <elf.h>

#include "lib/binary/bytes.h"

namespace tracerd::inline binary {
namespace {

constexpr uint32_t kGo118 = 0xfffffff0;
constexpr uint32_t kGo120 = 0xfffffff1;
constexpr int32_t kLargestGoFrame = 1 << 30;
// Of minpc and text in runtime.moduledata.
constexpr uint64_t kModuleLowestCodeOffset = 160;
constexpr uint64_t kModuleTextOffset = 176;
// Of the flags in runtime._func.
constexpr uint8_t kGo118FlagsOffset = 37;
constexpr uint8_t kGo120FlagsOffset = 41;
constexpr uint8_t kAssemblyFlag = 4;

// runtime.pcHeader. Its offsets count from its own start.
struct TableHeader {
  uint32_t magic;
  uint16_t padding;
  uint8_t instruction_unit;
  uint8_t pointer_size;
  uint64_t functions;
  uint64_t files;
  uint64_t text_start;
  uint64_t names_offset;
  uint64_t units_offset;
  uint64_t files_offset;
  uint64_t values_offset;
  uint64_t index_offset;
};

// runtime.functab. A last entry marks the end of the last function.
struct IndexEntry {
  uint32_t text_offset;
  uint32_t record_offset;
};

// The start of runtime._func.
struct Record {
  uint32_t text_offset;
  uint32_t name_offset;
  uint32_t argument_bytes;
  uint32_t defer_return;
  uint32_t frame_sizes;
};

struct Table {
  uint64_t address;
  // To the end of its section.
  std::string_view bytes;
};

const ElfSection* SectionOfTable(const ElfFile& file) {
  const ElfSection* table = file.FindSection(".gopclntab");
  return table != nullptr ? table : file.FindSection(".data.rel.ro.gopclntab");
}

bool StartsWithTable(std::string_view bytes) {
  const auto header = LoadAt<TableHeader>(bytes, 0);
  return (header.magic == kGo118 || header.magic == kGo120) && header.padding == 0 &&
         header.pointer_size == 8 && header.functions > 0 && header.index_offset < bytes.size();
}

std::optional<Table> FindTable(const ElfFile& file) {
  if (const ElfSection* own = SectionOfTable(file)) {
    const Table table{own->address, file.SectionBytes(*own)};
    return StartsWithTable(table.bytes) ? std::optional(table) : std::nullopt;
  }
  // Before Go 1.26, a C linker merges the table of a position-independent file into this section.
  const ElfSection* merged = file.FindSection(".data.rel.ro");
  if (merged == nullptr || !IsGoBinary(file)) return std::nullopt;
  const std::string_view bytes = file.SectionBytes(*merged);
  for (size_t at = 0; at < bytes.size(); at += alignof(TableHeader)) {
    if (StartsWithTable(bytes.substr(at))) return Table{merged->address + at, bytes.substr(at)};
  }
  return std::nullopt;
}

// Some linkers leave a pointer 0 in the file, and give its value only in a relocation.
uint64_t PointerAt(const ElfFile& file, uint64_t address) {
  if (const auto stored = LoadAt<uint64_t>(file.BytesAt(address, 8), 0); stored != 0) return stored;
  const uint32_t relative = file.machine() == EM_AARCH64 ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE;
  // A damaged file may list the same bytes as thousands of sections.
  size_t bytes_left = file.image().size();
  for (const ElfSection& section : file.sections()) {
    if (section.type != SHT_RELA) continue;
    const std::string_view bytes = file.SectionBytes(section).substr(0, bytes_left);
    bytes_left -= bytes.size();
    for (size_t at = 0; at < bytes.size(); at += sizeof(Elf64_Rela)) {
      const auto relocation = LoadAt<Elf64_Rela>(bytes, at);
      if (relocation.r_offset == address && ELF64_R_TYPE(relocation.r_info) == relative) {
        return relocation.r_addend;
      }
    }
  }
  return 0;
}

// The address that the table's functions count from, or 0 if it is unknown. The start of .text is
// no substitute: C code may come first, and a wrong guess would misplace a probe.
uint64_t TextStart(const ElfFile& file, const Table& table, const IndexEntry& first) {
  // Since Go 1.26 it is only in runtime.moduledata, which then has this section.
  const ElfSection* module = file.FindSection(".go.module");
  if (module == nullptr) return PointerAt(file, table.address + offsetof(TableHeader, text_start));
  const uint64_t start = PointerAt(file, module->address + kModuleTextOffset);
  const uint64_t lowest = PointerAt(file, module->address + kModuleLowestCodeOffset);
  // These differ if a later Go has moved the fields.
  return lowest == start + first.text_offset ? start : 0;
}

std::string_view From(std::string_view bytes, uint64_t offset) {
  return bytes.substr(std::min<uint64_t>(offset, bytes.size()));
}

uint32_t TakeVarint(std::string_view& bytes) {
  uint32_t value = 0;
  for (int shift = 0; shift < 32 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= static_cast<uint32_t>(byte & 0x7f) << shift;
    if (byte < 0x80) break;
  }
  return value;
}

bool IsRuntimes(std::string_view symbol, std::initializer_list<std::string_view> functions) {
  constexpr std::string_view kPackage = "runtime.";
  if (symbol.ends_with(".abi0")) symbol.remove_suffix(5);
  return symbol.starts_with(kPackage) &&
         std::ranges::find(functions, symbol.substr(kPackage.size())) != functions.end();
}

}  // namespace

bool IsGoBinary(const ElfFile& file) {
  return SectionOfTable(file) != nullptr || file.FindSection(".go.buildinfo") != nullptr ||
         file.FindSection(".note.go.buildid") != nullptr;
}

bool StartsGoStack(std::string_view symbol) {
  return IsRuntimes(symbol, {"goexit", "mstart", "rt0_go", "mcall", "morestack"});
}

bool SwitchesGoStack(std::string_view symbol) {
  return symbol == "time.now" || symbol == "time.now.abi0" ||
         IsRuntimes(symbol, {"systemstack", "asmcgocall", "nanotime1", "walltime", "walltime1",
                             "vgetrandom1", "callCgoMmap", "callCgoMunmap", "callCgoSigaction"});
}

bool MarksGoStackSwitch(std::string_view symbol) {
  return IsRuntimes(symbol, {"systemstack_switch"});
}

GoFunctions::GoFunctions(const ElfFile& file) {
  const std::optional<Table> table = FindTable(file);
  if (!table) return;
  const auto header = LoadAt<TableHeader>(table->bytes, 0);
  index_ = From(table->bytes, header.index_offset);
  text_start_ = TextStart(file, *table, LoadAt<IndexEntry>(index_, 0));
  if (text_start_ == 0) return;
  instruction_unit_ = header.instruction_unit;
  flags_offset_ = header.magic == kGo118 ? kGo118FlagsOffset : kGo120FlagsOffset;
  names_ = From(table->bytes, header.names_offset);
  values_ = From(table->bytes, header.values_offset);
  size_ = std::min<uint64_t>(header.functions, index_.size() / sizeof(IndexEntry));
}

GoFunctions::Function GoFunctions::operator[](size_t position) const {
  const auto entry = LoadAt<IndexEntry>(index_, position * sizeof(IndexEntry));
  const auto next = LoadAt<IndexEntry>(index_, (position + 1) * sizeof(IndexEntry));
  const auto record = LoadAt<Record>(index_, entry.record_offset);
  const auto flags = LoadAt<uint8_t>(index_, uint64_t{entry.record_offset} + flags_offset_);
  return {.name = TextAt(names_, record.name_offset),
          .address = text_start_ + entry.text_offset,
          .size = std::max(next.text_offset, entry.text_offset) - entry.text_offset,
          .frame_sizes = record.frame_sizes,
          .is_assembly = (flags & kAssemblyFlag) != 0};
}

std::optional<GoFunctions::Function> GoFunctions::Find(uint64_t address) const {
  size_t low = 0;
  for (size_t high = size_; high - low > 1;) {
    const size_t middle = low + (high - low) / 2;
    ((*this)[middle].address <= address ? low : high) = middle;
  }
  const Function function = (*this)[low];
  return address - function.address < function.size ? std::optional(function) : std::nullopt;
}

std::optional<int32_t> GoFunctions::FrameSizeAt(uint64_t address) const {
  const std::optional<Function> function = Find(address);
  if (!function || function->frame_sizes == 0) return std::nullopt;
  // Pairs of a zigzag change in the size, which starts at -1, and how long that size holds.
  std::string_view pairs = From(values_, function->frame_sizes);
  int64_t size = -1;
  for (uint64_t end = function->address; end <= address;) {
    const uint32_t change = TakeVarint(pairs);
    if (change == 0) return std::nullopt;
    size += change % 2 == 0 ? int64_t{change / 2} : -int64_t{change / 2} - 1;
    end += uint64_t{TakeVarint(pairs)} * instruction_unit_;
  }
  if (size < 0 || size > kLargestGoFrame) return std::nullopt;
  return size;
}

UnwindRule GoFunctions::RuleAt(uint64_t address, const Architecture& architecture) const {
  const std::optional<int32_t> size = FrameSizeAt(address);
  if (!size) return {};
  UnwindRule rule = RuleAtEntry(architecture);
  rule.frame_address.offset += *size;
  if (architecture.link_register == kNoRegister) {
    rule.return_address.offset += *size;
  } else if (*size > 0) {
    rule.return_address = RuleValue::At(architecture.stack_pointer, 0);
  }
  return rule;
}

}  // namespace tracerd::inline binary
