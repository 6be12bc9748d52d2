// Steps from a frame of HotSpot's generated code to its caller, in one sample's copy of the stack.
#pragma once

#include "daemon/stacks/runtimes/jvm/known_code.h"
#include "lib/binary/unwinder.h"

namespace tracerd::inline stacks {

struct JavaFrame {
  uint64_t pc = 0;
  uint64_t sp = 0;
  // Compiled code keeps any value here. 0 if it is not known.
  uint64_t fp = 0;

  bool operator==(const JavaFrame&) const = default;
};

struct JavaStep {
  UnwindStep result = UnwindStep::kBadFrame;
  JavaFrame caller;
  // The question that names the frame, unless the frame made no sense.
  std::optional<RuntimeQuestion> name;
};

class JavaFrameWalker {
 public:
  // Keeps references to its arguments.
  JavaFrameWalker(KnownJavaCode& code, const StackSample& sample);

  // `registers` are those of the frame, where they are known.
  JavaStep Step(const JavaFrame& frame, const Registers* registers = nullptr,
                bool is_interrupted = false);
  // A question has been queued, so the results mean nothing.
  bool is_pending() const { return is_pending_; }

  // Null if the address is not in generated code that is in use.
  const jvm::CodeFacts* CodeAt(uint64_t pc, bool is_interrupted = false);
  // Null unless something can return to the address.
  const jvm::CodeFacts* ReturnPointAt(uint64_t pc);
  bool IsInterpreterFrame(uint64_t fp) const;
  // Nothing outside the copy.
  std::optional<uint64_t> Peek(uint64_t address) const;
  // Without its pointer authentication code; 0 outside the copy.
  uint64_t ReturnAddressAt(uint64_t address) const;

 private:
  struct Conventions;
  struct Place;

  JavaStep StepCompiled(const Place& place, const jvm::CodeFacts& code);
  JavaStep StepInterpreted(const Place& place);
  std::optional<JavaStep> StepAroundInterpretedFrame(const Place& place,
                                                     const jvm::CodeFacts& code);
  JavaStep StepOutOfJava(const Place& place);
  JavaStep StepAdapter(const Place& place);
  JavaStep StepStub(const Place& place, const jvm::CodeFacts& code);

  JavaFrame CallerAt(uint64_t record, uint64_t sp) const;
  JavaFrame CallerBy(const Place& place, const jvm::WayBack& way) const;
  JavaFrame CallerByRecord(const Place& place, uint64_t gap_bytes) const;
  JavaFrame CallerAtEntry(const Place& place) const;
  JavaStep Return(uint64_t record, uint64_t sp, uint64_t own_sp);
  JavaStep Choose(const Place& place, std::initializer_list<JavaFrame> guesses);
  bool IsNativeCode(uint64_t pc);

  KnownJavaCode& code_;
  const StackSample& sample_;
  const Architecture& cpu_;
  const Conventions& conventions_;
  const uint64_t stack_start_;
  bool is_pending_ = false;
  bool is_testing_guess_ = false;
};

}  // namespace tracerd::inline stacks
