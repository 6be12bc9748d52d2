// One way through machine code, run on symbols: each register and stack slot holds a value in terms
// of the registers at the path's start. From that follows an unwind rule for either end.
#pragma once

#include <array>
#include <vector>

#include "lib/binary/stack_effect.h"
#include "lib/binary/unwind_rule.h"

namespace tracerd::inline binary {

class CodePath {
 public:
  explicit CodePath(const Architecture& architecture);

  void Run(const StackEffect& effect);

  // For the start of a path that has just returned.
  UnwindRule RuleAtStart() const;
  // For the end of a path that started at a function's entry.
  UnwindRule RuleAtEnd() const;

  bool has_called() const { return has_called_; }
  // Nothing but padding has run since a call, which may be one that never returns.
  bool just_called() const { return just_called_; }
  // It has run through padding after a call: into a loop, or else into the next function.
  bool is_doubtful() const { return is_doubtful_; }
  // A preserved register has been popped, and no jump or call has run since.
  bool is_in_epilogue() const { return is_in_epilogue_; }

 private:
  struct Slot {
    RuleValue address;
    RuleValue value;
  };

  RuleValue Load(const RuleValue& address) const;
  void Store(const RuleValue& address, const RuleValue& value);
  void Overwrite(uint64_t registers);
  bool IsOnStack(const RuleValue& value) const;
  // The register from which the frame address is best reckoned; kNoRegister if there is none.
  uint8_t Anchor() const;
  // Where the value that register `number` had at the entry is now.
  RuleValue PlaceOf(uint8_t number, int32_t entry_frame_offset) const;
  RuleValue RegisterWith(const RuleValue& value) const;

  const Architecture* architecture_;
  // Without a base where the value is not known.
  std::array<RuleValue, kRegisterCount> registers_;
  std::vector<Slot> slots_;
  // The highest stack pointer at any call.
  RuleValue shallowest_call_;
  bool has_called_ = false;
  bool just_called_ = false;
  bool is_doubtful_ = false;
  bool is_in_epilogue_ = false;
  bool has_called_kernel_ = false;
};

}  // namespace tracerd::inline binary
