// The table of functions that Go's runtime needs, and that therefore survives stripping.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lib/binary/elf_file.h"
#include "lib/binary/unwind_rule.h"

namespace tracerd::inline binary {

bool IsGoBinary(const ElfFile& file);

// Whether the function is the root of a Go stack. Go's unwind tables wrongly give it a caller.
bool StartsGoStack(std::string_view symbol);
// Whether the function's caller is on another stack.
bool SwitchesGoStack(std::string_view symbol);
// Go makes this function's entry the return address of a callback from C.
bool MarksGoStackSwitch(std::string_view symbol);

class GoFunctions {
 public:
  struct Function {
    std::string_view name;
    uint64_t address = 0;
    uint64_t size = 0;
    // Where its table of frame sizes is; 0 if it has none.
    uint32_t frame_sizes = 0;
    bool is_assembly = false;
  };

  // Empty unless the file is a 64-bit one from Go 1.18 or later.
  explicit GoFunctions(const ElfFile& file);

  size_t size() const { return size_; }
  // In order of address.
  Function operator[](size_t position) const;
  std::optional<Function> Find(uint64_t address) const;
  UnwindRule RuleAt(uint64_t address, const Architecture& architecture) const;

 private:
  std::optional<int32_t> FrameSizeAt(uint64_t address) const;

  size_t size_ = 0;
  uint64_t text_start_ = 0;
  uint8_t instruction_unit_ = 1;
  uint8_t flags_offset_ = 0;
  std::string_view index_;
  std::string_view names_;
  std::string_view values_;
};

}  // namespace tracerd::inline binary
