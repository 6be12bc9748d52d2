#include "daemon/stacks/runtimes/v8/frames.h"

#include "daemon/stacks/walk.h"

namespace tracerd::inline stacks {
namespace {

using Question = V8FrameQuestion;

// How much a builtin without a frame may have pushed.
constexpr uint64_t kMaxFramelessBytes = 256;
// An exit frame holds its stack pointer where a function's holds the closure.
constexpr uint64_t kMaxExitFrameBytes = 1024;

bool IsAmong(uint64_t marker, uint64_t markers) { return marker < 64 && (markers >> marker & 1); }

}  // namespace

// Its `function` is 0 if the frame is no function's.
Question V8Frames::QuestionFor(const Unwinder& unwinder, CodeAddress code) const {
  const uint64_t frame = unwinder.frame_pointer().value_or(0);
  // In a prologue, what lies below the stack pointer is left from earlier calls.
  const auto slot = [&](uint64_t offset) {
    return frame + offset < unwinder.stack_pointer() ? 0
                                                     : unwinder.Peek(frame + offset).value_or(0);
  };
  Question question;
  const uint64_t marker = slot(facts_.marker_slot);
  const uint64_t closure = slot(facts_.closure_slot);
  if (IsV8Object(marker) && IsV8Object(closure)) question.function = closure;
  if (IsGenerated(code)) {
    if (IsAmong(marker, facts_.regexp_markers)) return {.flags = Question::kIsRegExp};
    question.place = code.offset;
    question.flags |= Question::kIsCompiled;
  } else if (const auto offset = V8Smi(slot(facts_.bytecode_offset_slot));
             IsV8Object(slot(facts_.bytecode_slot))) {
    question.place = slot(facts_.bytecode_slot);
    question.detail = offset.value_or(0);
  }
  return question;
}

// The place in generated code that has called the interrupted code, if that has no frame. It may as
// well be a return address that an earlier call has left.
CodeAddress V8Frames::CallerOfFrameless(const Unwinder& unwinder, const StackSample& sample) const {
  const uint8_t link_register = sample.thread.architecture->link_register;
  if (link_register != kNoRegister) {
    if (!unwinder.registers().has(link_register)) return {};
    return FindIn(sample, unwinder.registers().get(link_register) - 1);
  }
  const uint64_t top = unwinder.stack_pointer();
  const uint64_t most = IsGenerated(sample.frames.back()) ? 16 : kMaxFramelessBytes;
  const uint64_t end = std::min(top + most, unwinder.frame_pointer().value_or(0));
  for (uint64_t address = top; address < end; address += 8) {
    const CodeAddress code = FindIn(sample, unwinder.Peek(address).value_or(0) - 1);
    if (IsGenerated(code)) return code;
  }
  return {};
}

void V8Frames::Mark(const Unwinder& unwinder, StackSample& sample) const {
  const size_t index = sample.frames.size() - 1;
  const CodeAddress code = sample.frames.back();
  Question own = QuestionFor(unwinder, code);
  if (own.Has(Question::kIsRegExp) || !unwinder.interrupted()) {
    if (own.function != 0 || own.Has(Question::kIsRegExp)) {
      sample.marks.push_back({index, own.Words()});
    }
    return;
  }
  if (own.function == 0 && !IsGenerated(code)) return;
  if (IsGenerated(code)) own.flags |= Question::kMayLackFrame;
  sample.marks.push_back({index, own.Words()});
  if (own.function == 0) return;
  const CodeAddress caller = CallerOfFrameless(unwinder, sample);
  if (IsGenerated(code) || IsGenerated(caller)) {
    sample.marks.push_back({index, QuestionFor(unwinder, caller).Words()});
  }
}

// Nothing if the chain of frames is broken. The end of the copy counts as an entry frame.
std::optional<uint64_t> V8Frames::EntryFrameAbove(const Unwinder& stack, uint64_t frame) const {
  while (const std::optional<uint64_t> caller = stack.Peek(frame)) {
    if (IsAmong(stack.Peek(frame + facts_.marker_slot).value_or(0), facts_.entry_markers)) break;
    if (*caller <= frame || *caller - frame > UINT16_MAX) return std::nullopt;
    frame = *caller;
  }
  return frame;
}

// Native frames may hold remains of earlier exit frames in space that they have not written. The
// one in use is the last before the entry frame.
std::optional<ThreadState> V8Frames::FindExitFrame(const StackSample& sample,
                                                   uint64_t stack_pointer) const {
  const Unwinder stack(sample.thread, sample.stack);
  const Architecture& cpu = *sample.thread.architecture;
  std::optional<ThreadState> found;
  uint64_t end = UINT64_MAX;
  for (uint64_t frame = stack_pointer; frame < end && stack.Peek(frame); frame += 8) {
    if (!IsAmong(stack.Peek(frame + facts_.marker_slot).value_or(0), facts_.exit_markers)) continue;
    const uint64_t top = stack.Peek(frame + facts_.closure_slot).value_or(0);
    if (top <= stack_pointer || frame - top > kMaxExitFrameBytes) continue;
    // Depending on the builtin and the CPU, `top` is the return address's slot or the next.
    for (const uint64_t slot : {top - 8, top}) {
      const uint64_t return_address = stack.Peek(slot).value_or(0) & cpu.address_mask;
      if (!IsBuiltin(FindIn(sample, return_address - 1))) continue;
      const std::optional<uint64_t> entry = EntryFrameAbove(stack, frame);
      if (!entry) break;
      end = std::min(end, *entry);
      found = {.architecture = &cpu};
      found->registers.Set(cpu.program_counter, return_address);
      found->registers.Set(cpu.stack_pointer, slot + 8);
      found->registers.Set(cpu.frame_pointer, frame);
      break;
    }
  }
  return found;
}

}  // namespace tracerd::inline stacks
