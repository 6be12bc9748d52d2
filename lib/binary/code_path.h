// Symbolic execution of one path through machine code. Each register and stack slot holds a value
// in terms of the registers at the path's start, which gives an unwind rule for either end.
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

  // The rule at the path's start. The path must have just run a return.
  UnwindRule RuleAtStart() const;
  // The rule at the path's end. The path must have started at a function's entry.
  UnwindRule RuleAtEnd() const;

  bool has_called() const { return has_called_; }
  // Nothing but padding has run since a call, which may be one that never returns.
  bool just_called() const { return just_called_; }
  // The path ran through padding after a call, and so may have left its function for the next.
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
  // The best base register for the frame address; kNoRegister if there is none.
  uint8_t Anchor() const;
  // Where the value that register `number` had at the entry is now.
  RuleValue PlaceOf(uint8_t number, int32_t entry_frame_offset) const;
  RuleValue RegisterWith(const RuleValue& value) const;

  const Architecture* architecture_;
  // An unknown value has the base kNoRegister.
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
