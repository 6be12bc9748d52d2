// All that a stack walk needs to know about one address in a file.
#pragma once

#include <cstdint>

#include "lib/binary/unwind_rule.h"

namespace tracerd::inline binary {

class ElfFile;

struct SiteTraits {
  // What the frame pointer points to while this code runs.
  enum FrameRecord : uint8_t {
    kAnything,
    kOwnRecord,
    // As in a Go function that has no frame.
    kCallersRecord,
  };

  // From here to the start of the function that the call goes to; 0 if that is not known.
  int32_t callee_distance = 0;
  FrameRecord frame_record = kAnything;
  // The address is the last byte of a call instruction, as a return address minus 1 must be.
  bool ends_call = false;
  // The rules were inferred from the machine code, not read from a table.
  bool is_inferred = false;
  // The caller's frame may be on another stack.
  bool switches_stack = false;
  // The previous byte may be a one-byte push or return. A uprobe's trap on such an instruction
  // leaves the program counter here before the instruction has run.
  bool may_follow_trap = false;
};

struct CodeSite {
  UnwindRule rule;
  // If `is_inferred`: the rule for a frame that is in a call here. `rule` is then for a frame that
  // was interrupted here.
  UnwindRule rule_in_call;
  SiteTraits traits;
};

// The traits that can be read from the code bytes up to `address`.
SiteTraits TraitsOfCode(const ElfFile& file, uint64_t address);
// Whether the frame pointer points to a frame record: the caller's frame pointer and the return
// address.
bool KeepsFrameRecord(const UnwindRule& rule, const Architecture& architecture);

}  // namespace tracerd::inline binary
