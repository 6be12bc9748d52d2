#include "lib/binary/go_functions.h"

#include "lib/binary/bytes.h"

namespace tracerd::inline binary {
namespace {

constexpr uint32_t kGo118 = 0xfffffff0;
constexpr uint32_t kGo120 = 0xfffffff1;
constexpr int32_t kLargestGoFrame = 1 << 30;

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

const ElfSection* FindTable(const ElfFile& file) {
  const ElfSection* table = file.FindSection(".gopclntab");
  return table != nullptr ? table : file.FindSection(".data.rel.ro.gopclntab");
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
  return FindTable(file) != nullptr || file.FindSection(".go.buildinfo") != nullptr ||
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
  const ElfSection* section = FindTable(file);
  const std::string_view table = section != nullptr ? file.SectionBytes(*section) : "";
  const auto header = LoadAt<TableHeader>(table, 0);
  // The start of the text is 0 where the loader fills it in. Guessing it could misplace a probe.
  if ((header.magic != kGo118 && header.magic != kGo120) || header.pointer_size != 8 ||
      header.text_start == 0) {
    return;
  }
  text_start_ = header.text_start;
  instruction_unit_ = header.instruction_unit;
  index_ = From(table, header.index_offset);
  names_ = From(table, header.names_offset);
  values_ = From(table, header.values_offset);
  size_ = std::min<uint64_t>(header.functions, index_.size() / sizeof(IndexEntry));
}

GoFunctions::Function GoFunctions::operator[](size_t position) const {
  const auto entry = LoadAt<IndexEntry>(index_, position * sizeof(IndexEntry));
  const auto next = LoadAt<IndexEntry>(index_, (position + 1) * sizeof(IndexEntry));
  const auto record = LoadAt<Record>(index_, entry.record_offset);
  return {.name = TextAt(names_, record.name_offset),
          .address = text_start_ + entry.text_offset,
          .size = std::max(next.text_offset, entry.text_offset) - entry.text_offset,
          .frame_sizes = record.frame_sizes};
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
