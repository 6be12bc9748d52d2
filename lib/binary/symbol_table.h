// A binary's functions by address, from every symbol table that it and its debug files have.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lib/binary/elf_file.h"

namespace tracerd::inline binary {

struct Symbol {
  uint64_t address = 0;
  std::string_view name;
  uint32_t size = 0;
  // Among the names for one address, the lowest is shown.
  uint16_t rank = 0;
  // STT_FUNC, STT_GNU_IFUNC, or STT_NOTYPE for a label in code.
  uint8_t type = 0;
  // The file gave no size, so it is taken to run to the next symbol.
  bool open_ended = false;
};

class SymbolTable {
 public:
  // Both files must outlive the table; `debug` may be null.
  SymbolTable(const ElfFile& file, const ElfFile* debug);

  // The best name for the function or PLT stub that covers `address`; null if none does.
  const Symbol* Find(uint64_t address);
  // Valid until the next call.
  const std::string& Demangled(const Symbol& symbol);
  // By address, then rank. Without PLT stubs.
  std::span<const Symbol> all() const { return symbols_; }
  bool is_from_go_table() const { return is_from_go_table_; }
  size_t memory_bytes() const;

 private:
  void Add(const ElfFile& file, uint32_t section_type);
  void AddGoFunctions();
  void CloseOpenEnds();
  const Symbol* FindStub(uint64_t address);

  const ElfFile& file_;
  std::unique_ptr<ElfFile> mini_debug_;
  std::vector<Symbol> symbols_;
  bool is_from_go_table_ = false;
  bool has_stubs_ = false;
  std::vector<Symbol> stubs_;
  std::deque<std::string> stub_names_;
  absl::flat_hash_map<const Symbol*, std::string> demangled_;
  size_t demangled_bytes_ = 0;
};

}  // namespace tracerd::inline binary
