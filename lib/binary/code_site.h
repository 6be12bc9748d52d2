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
  // It is the last byte of a call, as a return address less one must be.
  bool ends_call = false;
  // The rules come from the machine code, and from no table.
  bool is_inferred = false;
  // The caller's frame may be on another stack.
  bool switches_stack = false;
  // The byte before it may be a whole push or return. A probe's trap on one leaves the program
  // counter here, though the instruction has not run.
  bool may_follow_trap = false;
};

struct CodeSite {
  UnwindRule rule;
  // With `is_inferred`, `rule` is for a frame that was interrupted here, and this for a caller.
  UnwindRule rule_in_call;
  SiteTraits traits;
};

// Those that the bytes up to `address` show.
SiteTraits TraitsOfCode(const ElfFile& file, uint64_t address);
// Whether the frame pointer points to a record of the caller's, and of the return address.
bool KeepsFrameRecord(const UnwindRule& rule, const Architecture& architecture);

}  // namespace tracerd::inline binary
