#include "lib/binary/symbol_table.h"

#include <elf.h>
#include <lzma.h>

#include <algorithm>

#include "lib/base/units.h"
#include "lib/binary/demangle.h"
#include "lib/binary/elf_symbols.h"
#include "lib/binary/go_functions.h"
#include "lib/binary/plt.h"

namespace tracerd::inline binary {
namespace {

constexpr std::string_view kStubSuffix = "@plt";

// MiniDebugInfo: an xz-compressed ELF file, with the symbols that .dynsym lacks.
std::unique_ptr<ElfFile> OpenMiniDebugInfo(const ElfFile& file) {
  constexpr uint64_t kLargest = 256 * kMiB;
  const std::string_view packed = file.SectionBytes(".gnu_debugdata");
  lzma_stream stream = LZMA_STREAM_INIT;
  if (packed.empty() || lzma_stream_decoder(&stream, kLargest, 0) != LZMA_OK) return nullptr;
  stream.next_in = reinterpret_cast<const uint8_t*>(packed.data());
  stream.avail_in = packed.size();
  std::string bytes;
  lzma_ret result = LZMA_OK;
  while (result == LZMA_OK && bytes.size() < kLargest) {
    bytes.resize(std::max<size_t>(2 * bytes.size(), 64 * kKiB));
    stream.next_out = reinterpret_cast<uint8_t*>(bytes.data()) + stream.total_out;
    stream.avail_out = bytes.size() - stream.total_out;
    result = lzma_code(&stream, LZMA_FINISH);
  }
  bytes.resize(stream.total_out);
  lzma_end(&stream);
  if (result != LZMA_STREAM_END) return nullptr;
  return ElfFile::FromBytes(std::move(bytes)).value_or(nullptr);
}

bool IsCode(const ElfSymbol& symbol) {
  if (symbol.name.empty() || symbol.section == nullptr) return false;
  if ((symbol.section->flags & SHF_EXECINSTR) == 0 || !symbol.section->Holds(symbol.address)) {
    return false;
  }
  // Only mold gives stubs symbols; they get the same names as any other linker's instead.
  if (symbol.section->name.starts_with(".plt")) return false;
  if (symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC) return true;
  // $x and $d are arm64's marks for code and data.
  return symbol.type == STT_NOTYPE && symbol.name[0] != '$' && symbol.name[0] != '.';
}

// Prefers the name that programs call: free to cfree, __libc_free and __GI___libc_free.
uint16_t Rank(const ElfSymbol& symbol) {
  const size_t underscores = std::min<size_t>(symbol.name.find_first_not_of('_'), 3);
  return (symbol.size == 0) << 14 | (symbol.type == STT_NOTYPE) << 13 |
         (symbol.binding == STB_LOCAL) << 12 | underscores << 10 |
         std::min<size_t>(symbol.name.size(), 1023);
}

const Symbol* Search(std::span<const Symbol> symbols, uint64_t address) {
  // Hand-written code nests one symbol in another, so the nearest symbol may not cover the address.
  constexpr int kNestedSymbols = 8;
  auto at = std::ranges::upper_bound(symbols, address, {}, &Symbol::address);
  for (int tries = 0; at != symbols.begin() && tries < kNestedSymbols; ++tries) {
    const uint64_t start = (--at)->address;
    while (at != symbols.begin() && std::prev(at)->address == start) --at;
    if (address - start < at->size) return &*at;
  }
  return nullptr;
}

}  // namespace

SymbolTable::SymbolTable(const ElfFile& file, const ElfFile* debug) : file_(file) {
  Add(file, SHT_SYMTAB);
  if (debug != nullptr) Add(*debug, SHT_SYMTAB);
  if (symbols_.empty()) mini_debug_ = OpenMiniDebugInfo(file);
  if (mini_debug_) Add(*mini_debug_, SHT_SYMTAB);
  // This comes last, since it lacks the C functions of a Go program.
  if (symbols_.empty()) AddGoFunctions();
  Add(file, SHT_DYNSYM);
  std::ranges::sort(symbols_, [](const Symbol& a, const Symbol& b) {
    if (a.address != b.address) return a.address < b.address;
    return a.rank != b.rank ? a.rank < b.rank : a.name < b.name;
  });
  const auto repeats = std::ranges::unique(symbols_, [](const Symbol& a, const Symbol& b) {
    return a.address == b.address && a.name == b.name;
  });
  symbols_.erase(repeats.begin(), repeats.end());
  CloseOpenEnds();
}

void SymbolTable::Add(const ElfFile& file, uint32_t section_type) {
  const ElfSymbols table(file, section_type);
  symbols_.reserve(symbols_.size() + table.size());
  for (size_t i = 1; i < table.size(); ++i) {
    const ElfSymbol symbol = table[i];
    if (!IsCode(symbol)) continue;
    // In a .dynsym the next symbol says nothing, since the local functions between are missing.
    const bool open_ended = symbol.size == 0 && section_type == SHT_SYMTAB;
    const uint64_t room = symbol.section->address + symbol.section->size - symbol.address;
    const uint64_t size = open_ended ? room : std::min(symbol.size, room);
    symbols_.push_back({.address = symbol.address,
                        .name = symbol.name,
                        .size = static_cast<uint32_t>(std::min<uint64_t>(size, UINT32_MAX)),
                        .rank = Rank(symbol),
                        .type = symbol.type,
                        .open_ended = open_ended});
  }
}

void SymbolTable::AddGoFunctions() {
  const GoFunctions functions(file_);
  is_from_go_table_ = functions.size() > 0;
  for (size_t i = 0; i < functions.size(); ++i) {
    const GoFunctions::Function function = functions[i];
    if (function.name.empty()) continue;
    symbols_.push_back({.address = function.address,
                        .name = function.name,
                        .size = static_cast<uint32_t>(function.size),
                        .type = STT_FUNC});
  }
}

void SymbolTable::CloseOpenEnds() {
  uint64_t covered_to = 0;
  std::erase_if(symbols_, [&covered_to](const Symbol& symbol) {
    if (!symbol.open_ended) covered_to = std::max(covered_to, symbol.address + symbol.size);
    return symbol.open_ended && symbol.type == STT_NOTYPE && symbol.address < covered_to;
  });
  uint64_t next_start = UINT64_MAX;
  for (size_t i = symbols_.size(); i-- > 0;) {
    Symbol& symbol = symbols_[i];
    if (symbol.open_ended)
      symbol.size = std::min<uint64_t>(symbol.size, next_start - symbol.address);
    if (i > 0 && symbols_[i - 1].address != symbol.address) next_start = symbol.address;
  }
}

const Symbol* SymbolTable::Find(uint64_t address) {
  if (const Symbol* symbol = Search(symbols_, address)) return symbol;
  return IsInPlt(file_, address) ? FindStub(address) : nullptr;
}

const Symbol* SymbolTable::FindStub(uint64_t address) {
  if (!std::exchange(has_stubs_, true)) {
    for (PltStub& stub : FindPltStubs(file_)) {
      const Symbol* resolver = stub.target.empty() ? Search(symbols_, stub.resolver) : nullptr;
      if (resolver != nullptr) stub.target = resolver->name;
      if (stub.target.empty()) continue;
      stubs_.push_back({.address = stub.address,
                        .name = stub_names_.emplace_back(stub.target).append(kStubSuffix),
                        .size = static_cast<uint32_t>(stub.size),
                        .type = STT_FUNC});
    }
    std::ranges::sort(stubs_, {}, &Symbol::address);
  }
  return Search(stubs_, address);
}

const std::string& SymbolTable::Demangled(const Symbol& symbol) {
  const auto [entry, is_new] = demangled_.try_emplace(&symbol);
  if (is_new) {
    const size_t suffix = std::min(symbol.name.find('@'), symbol.name.size());
    entry->second = Demangle(symbol.name.substr(0, suffix)).append(symbol.name.substr(suffix));
    demangled_bytes_ += sizeof(*entry) + entry->second.size();
  }
  return entry->second;
}

size_t SymbolTable::memory_bytes() const {
  return (symbols_.size() + 3 * stubs_.size()) * sizeof(Symbol) + demangled_bytes_ +
         (mini_debug_ ? mini_debug_->image().size() : 0);
}

}  // namespace tracerd::inline binary
