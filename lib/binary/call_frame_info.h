// Unwind rules from .eh_frame or .debug_frame.
#pragma once

#include <absl/container/btree_map.h>
#include <elfutils/libdw.h>

#include <deque>
#include <optional>

#include "lib/binary/cfi_expression.h"
#include "lib/binary/elf_file.h"
#include "lib/binary/unwind_rule.h"

namespace tracerd::inline binary {

class CallFrameInfo {
 public:
  // From the file's .eh_frame.
  explicit CallFrameInfo(const ElfFile& file);
  // From the .debug_frame of `dwarf`, which may be null.
  CallFrameInfo(Dwarf* dwarf, uint16_t machine);
  CallFrameInfo(const CallFrameInfo&) = delete;
  CallFrameInfo& operator=(const CallFrameInfo&) = delete;
  ~CallFrameInfo();

  // The rule is kUnknown if the table has none, or one too complex for an UnwindRule.
  UnwindRule RuleAt(uint64_t address);
  bool Covers(uint64_t address);
  size_t memory_bytes() const;

 private:
  struct Row {
    uint64_t start = 0;
    const UnwindRule* rule = nullptr;
  };

  const Row* KnownRow(uint64_t address) const;
  UnwindRule RuleOf(Dwarf_Frame* frame, const ExpressionContext& context) const;

  Dwarf_CFI* table_;
  bool owns_table_;
  const Architecture* architecture_;
  // By end address. libdw runs a function's whole program again for each address that it is asked
  // about, though most of the function shares one rule.
  absl::btree_map<uint64_t, Row> rows_;
  // Stored outside `rows_`, so that each B-tree node holds many rows.
  std::deque<UnwindRule> rules_;
};

// The last function at or before `address` in the file's .eh_frame_hdr, which stripping keeps.
std::optional<uint64_t> IndexedFunctionBefore(const ElfFile& file, uint64_t address);

}  // namespace tracerd::inline binary
