#include "daemon/stacks/runtimes/jvm/frame_walker.h"

#include "daemon/stacks/walk.h"
#include "lib/base/units.h"
#include "lib/binary/bytes.h"

namespace tracerd::inline stacks {
namespace {

using jvm::CodeFacts;

// A frame record is the caller's frame pointer, and then the return address.
constexpr uint64_t kFrameRecordBytes = 16;
// How far below its record an interpreted frame keeps these.
constexpr uint64_t kCallersSpBytes = 8;
constexpr uint64_t kMethodBytes = 24;
constexpr uint64_t kMaxLockBytes = 4 * kKiB;
constexpr uint64_t kMaxFrameBytes = 64 * kKiB;
constexpr uint64_t kMaxBytecodeBytes = 64 * kKiB;
constexpr uint8_t kRax = 0, kRbx = 3, kR13 = 13;

}  // namespace

// What HotSpot does not publish. It is in src/hotspot/cpu/*/frame_*.hpp and assembler_*.hpp.
struct JavaFrameWalker::Conventions {
  // How far below its record an interpreted frame keeps its bytecode pointer.
  uint64_t bytecode_bytes;
  uint8_t bytecode_register;
  uint8_t method_register;
  // The interpreter is entered with the caller's stack pointer in one of these. arm64 changed from
  // the second to the first in JDK 20.
  std::array<uint8_t, 2> callers_sp_registers;

  static const Conventions& Of(const Architecture& cpu) {
    static constexpr Conventions kOfX86{64, kR13, kRbx, {kR13, kNoRegister}};
    static constexpr Conventions kOfArm64{72, 22, 12, {19, 13}};
    return &cpu == &kArm64 ? kOfArm64 : kOfX86;
  }
};

struct JavaFrameWalker::Place : JavaFrame {
  const Registers* registers = nullptr;
  bool is_interrupted = false;

  uint64_t Register(uint8_t number) const {
    return registers != nullptr && registers->has(number) ? registers->get(number) : 0;
  }
};

JavaFrameWalker::JavaFrameWalker(KnownJavaCode& code, const StackSample& sample)
    : code_(code),
      sample_(sample),
      cpu_(*sample.thread.architecture),
      conventions_(Conventions::Of(cpu_)),
      stack_start_(sample.thread.registers.get(cpu_.stack_pointer)) {}

std::optional<uint64_t> JavaFrameWalker::Peek(uint64_t address) const {
  const uint64_t offset = address - stack_start_;
  if (offset >= sample_.stack.size() || sample_.stack.size() - offset < 8) return std::nullopt;
  return LoadAt<uint64_t>(sample_.stack, offset);
}

uint64_t JavaFrameWalker::ReturnAddressAt(uint64_t address) const {
  return Peek(address).value_or(0) & cpu_.address_mask;
}

const CodeFacts* JavaFrameWalker::CodeAt(uint64_t pc, bool is_interrupted) {
  if (!code_.IsInCodeCache(pc)) return nullptr;
  const KnownJavaCode::Entry* entry = code_.Find({jvm::kCode, pc, is_interrupted}, is_pending_);
  return entry != nullptr ? &entry->facts : nullptr;
}

const CodeFacts* JavaFrameWalker::ReturnPointAt(uint64_t pc) {
  const CodeFacts* code = CodeAt(pc);
  if (code == nullptr || code->follows_call || code->is_safepoint || code->original_pc_offset) {
    return code;
  }
  // The interpreter pushes a return address of its own making.
  return code->kind == CodeFacts::kInterpreter || code->kind == CodeFacts::kReturnBarrier ? code
                                                                                          : nullptr;
}

// The frame's last fixed word points to the end of the locks that follow it. Since JDK 22 it holds
// the distance from the record, in words.
bool JavaFrameWalker::IsInterpreterFrame(uint64_t fp) const {
  const uint64_t slot = fp - conventions_.bytecode_bytes - 8;
  const std::optional<uint64_t> value = Peek(slot);
  if (!value || fp % 8 != 0) return false;
  const auto is_end_of_locks = [slot](uint64_t end) {
    return slot - end <= kMaxLockBytes && (slot - end) % 16 == 0;
  };
  return is_end_of_locks(*value) ||
         (0 - *value <= kMaxLockBytes && is_end_of_locks(fp + 8 * *value));
}

JavaStep JavaFrameWalker::Step(const JavaFrame& frame, const Registers* registers,
                               bool is_interrupted) {
  const Place place{frame, registers, is_interrupted};
  const CodeFacts* code = is_interrupted ? CodeAt(frame.pc, true) : ReturnPointAt(frame.pc);
  if (code == nullptr) return {};
  JavaStep step;
  switch (code->kind) {
    case CodeFacts::kCompiled:
      return StepCompiled(place, *code);
    case CodeFacts::kInterpreter:
    case CodeFacts::kMethodEntry:
      if (is_interrupted) {
        if (const auto around = StepAroundInterpretedFrame(place, *code)) return *around;
      }
      return StepInterpreted(place);
    case CodeFacts::kCallStub:
      step = StepOutOfJava(place);
      break;
    case CodeFacts::kAdapter:
      step = StepAdapter(place);
      break;
    case CodeFacts::kReturnBarrier:
      step.result = UnwindStep::kNoRule;
      break;
    case CodeFacts::kStub:
      step = StepStub(place, *code);
      break;
  }
  if (step.result != UnwindStep::kBadFrame) step.name = {jvm::kCode, place.pc, is_interrupted};
  return step;
}

JavaStep JavaFrameWalker::StepCompiled(const Place& place, const CodeFacts& code) {
  const uint64_t top = place.sp + code.frame_bytes;
  uint64_t pc = place.pc;
  if (code.original_pc_offset) {
    pc = ReturnAddressAt(place.sp + *code.original_pc_offset);
    const CodeFacts* original = CodeAt(pc);
    if (original == nullptr || original->blob != code.blob) pc = place.pc;
  }
  JavaStep step =
      code.way_back ? Choose(place, {CallerBy(place, *code.way_back),
                                     CallerAt(top - kFrameRecordBytes, top), CallerAtEntry(place)})
                    : Return(top - kFrameRecordBytes, top, place.sp);
  if (step.result == UnwindStep::kBadFrame && !Peek(top - 8)) {
    step.result = UnwindStep::kCopyExhausted;
  }
  // A frame that does not fit its code may be of other code, which has since been freed.
  if (step.result != UnwindStep::kBadFrame) step.name = {jvm::kCode, pc, place.is_interrupted};
  return step;
}

JavaStep JavaFrameWalker::StepInterpreted(const Place& place) {
  const uint64_t fp = place.fp;
  if (fp - place.sp > kMaxFrameBytes) return {};
  if (!Peek(fp + 8)) return {.result = UnwindStep::kCopyExhausted};
  if (!IsInterpreterFrame(fp) || fp - place.sp < conventions_.bytecode_bytes) return {};
  // The interpreter has added to its caller's frame, to make room for local variables.
  JavaStep step = Return(fp, Peek(fp - kCallersSpBytes).value_or(0), place.sp);
  const uint64_t method = Peek(fp - kMethodBytes).value_or(0);
  const uint64_t saved = Peek(fp - conventions_.bytecode_bytes).value_or(0);
  // The pointer in the frame is that of the last call. The register may be in other use.
  const uint64_t current = place.Register(conventions_.bytecode_register);
  const bool is_current =
      place.is_interrupted && current - saved + kMaxBytecodeBytes < 2 * kMaxBytecodeBytes;
  step.name = {jvm::kBytecode, method, is_current ? current : saved, is_current};
  return step;
}

// While a frame is being built or taken down, the frame pointer is the caller's. That of a compiled
// caller may point to an older interpreted frame, which must not be taken for this one.
std::optional<JavaStep> JavaFrameWalker::StepAroundInterpretedFrame(const Place& place,
                                                                    const CodeFacts& code) {
  const bool is_x86 = cpu_.link_register == kNoRegister;
  const uint64_t fp = place.fp;
  const uint64_t on_top = is_x86 ? ReturnAddressAt(place.sp) : CallerAtEntry(place).pc;
  if (code.kind == CodeFacts::kInterpreter) {
    if (!is_x86) return std::nullopt;
    // A return leaves the frame, pops the return address into r13, and takes rsp from rbx.
    for (const uint64_t pc : {on_top, place.Register(kR13)}) {
      const CodeFacts* caller = ReturnPointAt(pc);
      if (caller == nullptr || caller->kind == CodeFacts::kInterpreter) continue;
      JavaStep step = Choose(place, {{pc, place.Register(kRbx), fp}});
      step.name = {jvm::kCode, place.pc, true};
      if (step.result == UnwindStep::kMoved) return step;
    }
    return std::nullopt;
  }

  const bool has_record = fp - place.sp <= kMaxFrameBytes;
  const RuntimeQuestion entered = {jvm::kBytecode,
                                   has_record && Peek(fp - kMethodBytes)
                                       ? *Peek(fp - kMethodBytes)
                                       : place.Register(conventions_.method_register),
                                   0, true};
  for (const uint8_t number : conventions_.callers_sp_registers) {
    const uint64_t sp = place.Register(number);
    if (sp - place.sp > kMaxFrameBytes) continue;
    if (has_record && fp < sp) break;
    // On x86 the return address waits in rax while the local variables are pushed.
    JavaStep step = Choose(place, {{on_top, sp, fp}, {is_x86 ? place.Register(kRax) : 0, sp, fp}});
    step.name = {jvm::kBytecode, place.Register(conventions_.method_register), 0, true};
    if (step.result == UnwindStep::kMoved) return step;
  }
  if (!has_record || IsInterpreterFrame(fp)) return std::nullopt;
  const uint64_t sp =
      Peek(fp - kCallersSpBytes).value_or(place.Register(conventions_.callers_sp_registers[0]));
  JavaStep step = Choose(place, {CallerAt(fp, sp)});
  if (step.result == UnwindStep::kMoved) step.name = entered;
  return step;
}

JavaStep JavaFrameWalker::StepOutOfJava(const Place& place) {
  if (place.fp - place.sp > kMaxFrameBytes) return {};
  if (!Peek(place.fp + 8)) return {.result = UnwindStep::kCopyExhausted};
  const JavaFrame caller = CallerAt(place.fp, place.fp + kFrameRecordBytes);
  return IsNativeCode(caller.pc) ? JavaStep{UnwindStep::kMoved, caller} : JavaStep();
}

// An adapter moves the stack pointer, and keeps the caller's where the interpreter wants it.
JavaStep JavaFrameWalker::StepAdapter(const Place& place) {
  const auto [first, second] = conventions_.callers_sp_registers;
  const JavaFrame at_entry = CallerAtEntry(place);
  const uint64_t sp = place.Register(first);
  const uint64_t popped = cpu_.link_register == kNoRegister ? place.Register(kRax) : 0;
  return Choose(place, {at_entry,
                        {at_entry.pc, sp, place.fp},
                        {at_entry.pc, place.Register(second), place.fp},
                        {popped, sp, place.fp},
                        {popped, place.sp, place.fp},
                        {ReturnAddressAt(sp), sp + 8, place.fp},
                        CallerByRecord(place, 0)});
}

JavaStep JavaFrameWalker::StepStub(const Place& place, const CodeFacts& code) {
  const uint64_t top = place.sp + code.frame_bytes;
  const JavaFrame by_size =
      code.frame_bytes != 0 ? CallerAt(top - kFrameRecordBytes, top) : JavaFrame();
  const JavaFrame by_flow = code.way_back ? CallerBy(place, *code.way_back) : JavaFrame();
  const JavaFrame by_record = CallerByRecord(place, 0);
  // x86's barrier at the entry of a method pushes a word before it makes its record.
  const JavaFrame past_barrier = CallerByRecord(place, 8);
  // A stub that passes an exception on has no frame, and at most aligns the stack for its call.
  const auto frameless = [&](uint64_t padding) {
    return JavaFrame{ReturnAddressAt(place.sp + padding), place.sp + padding + 8, place.fp};
  };
  const JavaStep step =
      place.is_interrupted
          ? Choose(place, {by_flow, CallerAtEntry(place), by_size, by_record, past_barrier})
          : Choose(place, {by_size, by_flow, by_record, past_barrier, frameless(0), frameless(8)});
  // The VM runs some stubs itself, and native libraries call Java through others.
  const JavaFrame& caller = code.way_back ? by_flow : by_record;
  if (step.result != UnwindStep::kMoved && caller.sp >= place.sp + !place.is_interrupted &&
      IsNativeCode(caller.pc)) {
    return {UnwindStep::kMoved, caller};
  }
  return step;
}

// A stub without a frame of its own may have been left an interpreted frame's pointer.
JavaFrame JavaFrameWalker::CallerByRecord(const Place& place, uint64_t gap_bytes) const {
  if (place.fp - place.sp > kMaxFrameBytes || IsInterpreterFrame(place.fp)) return {};
  const uint64_t sp = place.fp + gap_bytes + kFrameRecordBytes;
  return {ReturnAddressAt(sp - 8), sp, Peek(place.fp).value_or(0)};
}

JavaFrame JavaFrameWalker::CallerAt(uint64_t record, uint64_t sp) const {
  return {ReturnAddressAt(record + 8), sp, Peek(record).value_or(0)};
}

JavaFrame JavaFrameWalker::CallerBy(const Place& place, const jvm::WayBack& way) const {
  const auto evaluate = [&](const RuleValue& value) -> uint64_t {
    const uint64_t base = value.base == cpu_.stack_pointer   ? place.sp
                          : value.base == cpu_.frame_pointer ? place.fp
                                                             : place.Register(value.base);
    return value.load ? Peek(base + value.offset).value_or(0) : base + value.offset;
  };
  return {evaluate(way.return_address) & cpu_.address_mask, evaluate(way.stack_pointer),
          evaluate(way.frame_pointer)};
}

JavaFrame JavaFrameWalker::CallerAtEntry(const Place& place) const {
  if (!place.is_interrupted) return {};
  if (cpu_.link_register == kNoRegister) return {ReturnAddressAt(place.sp), place.sp + 8, place.fp};
  return {place.Register(cpu_.link_register) & cpu_.address_mask, place.sp, place.fp};
}

// For a frame that is whole.
JavaStep JavaFrameWalker::Return(uint64_t record, uint64_t sp, uint64_t own_sp) {
  const JavaFrame caller = CallerAt(record, sp);
  if (record < own_sp || sp < record + kFrameRecordBytes || sp <= own_sp ||
      ReturnPointAt(caller.pc) == nullptr)
    return {};
  return {UnwindStep::kMoved, caller};
}

// Takes the first guess that is a frame, and that has a caller in turn.
JavaStep JavaFrameWalker::Choose(const Place& place, std::initializer_list<JavaFrame> guesses) {
  for (const JavaFrame& guess : guesses) {
    const uint64_t size = guess.sp - place.sp;
    if (size > kMaxFrameBytes || (size == 0 && !place.is_interrupted)) continue;
    if (ReturnPointAt(guess.pc) == nullptr) continue;
    if (is_testing_guess_) return {UnwindStep::kMoved, guess};
    is_testing_guess_ = true;
    const UnwindStep next = Step(guess).result;
    is_testing_guess_ = false;
    if (next != UnwindStep::kBadFrame) return {UnwindStep::kMoved, guess};
  }
  return {};
}

bool JavaFrameWalker::IsNativeCode(uint64_t pc) {
  return !code_.IsInCodeCache(pc) && FindIn(sample_, pc - 1).file != nullptr;
}

}  // namespace tracerd::inline stacks
