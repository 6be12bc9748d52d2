#include "daemon/stacks/runtimes/v8/frames.h"

#include <algorithm>

#include "daemon/stacks/walk.h"

namespace tracerd::inline stacks {
namespace {

using Question = V8FrameQuestion;

// How much a builtin without a frame may have pushed.
constexpr uint64_t kMaxFramelessBytes = 256;

bool IsAmong(uint64_t marker, uint64_t markers) { return marker < 64 && (markers >> marker & 1); }

// The first is not a frame.
std::span<const v8_entry> EntriesOf(const StackSample& sample) {
  return {reinterpret_cast<const v8_entry*>(sample.capture.data()),
          sample.capture.size_bytes() / sizeof(v8_entry)};
}

std::span<const v8_entry> EntriesFrom(const StackSample& sample, uint64_t frame_pointer) {
  const std::span<const v8_entry> all = EntriesOf(sample);
  if (all.empty()) return {};
  return {std::ranges::lower_bound(all.subspan(1), frame_pointer, {}, &v8_entry::frame_pointer),
          all.end()};
}

Question QuestionAt(CodeAddress code, uint64_t bytecode, uint64_t bytecode_offset) {
  if (V8Frames::IsGenerated(code)) {
    return {.place = code.offset, .flags = Question::kIsFrame | Question::kIsCompiled};
  }
  if (!IsV8Object(bytecode)) return {};
  return {.place = bytecode, .detail = static_cast<uint32_t>(V8Smi(bytecode_offset).value_or(0))};
}

Question CapturedQuestion(const StackSample& sample, const v8_entry& entry, CodeAddress code) {
  Question question = QuestionAt(code, entry.bytecode, entry.bytecode_offset);
  question.function = entry.shared;
  question.identity = V8Identity(entry.script_id, entry.literal_id);
  question.flags |= Question::kIsCaptured;
  for (const v8_entry* source : {&entry, &EntriesOf(sample).front()}) {
    if (!question.Has(Question::kIsCompiled) || source->address != question.place) continue;
    question.detail = source->code_bytes;
    question.flags |= Question::kHasCodeBytes;
  }
  return question;
}

}  // namespace

// Its `function` is 0 if the frame is no function's.
Question V8Frames::QuestionFor(const Unwinder& unwinder, const StackSample& sample,
                               CodeAddress code) const {
  const v8_settings& slots = facts_.frames;
  const uint64_t frame = unwinder.frame_pointer().value_or(0);
  // In a prologue, what lies below the stack pointer is left from earlier calls.
  const auto is_pushed = [&](uint64_t offset) {
    return frame + offset >= unwinder.stack_pointer();
  };
  const auto slot = [&](uint64_t offset) {
    return is_pushed(offset) ? unwinder.Peek(frame + offset).value_or(0) : 0;
  };
  const std::span<const v8_entry> entries = EntriesFrom(sample, frame);
  if (!entries.empty() && entries[0].frame_pointer == frame && is_pushed(slots.closure_slot)) {
    return CapturedQuestion(sample, entries[0], code);
  }
  const uint64_t marker = slot(slots.marker_slot);
  if (IsGenerated(code) && IsAmong(marker, facts_.regexp_markers)) {
    return {.flags = Question::kIsRegExp};
  }
  Question question = QuestionAt(code, slot(slots.bytecode_slot), slot(slots.bytecode_offset_slot));
  const uint64_t closure = slot(slots.closure_slot);
  if (IsV8Object(marker) && IsV8Object(closure)) question.function = closure;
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
  Question own = QuestionFor(unwinder, sample, code);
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
    sample.marks.push_back({index, QuestionFor(unwinder, sample, caller).Words()});
  }
}

void V8Frames::MarkChain(StackSample& sample) const {
  std::span<const v8_entry> entries = EntriesFrom(sample, 0);
  for (size_t i = 0; i < sample.frames.size() && !entries.empty(); ++i) {
    if (entries[0].address != sample.user_chain[i] - (i > 0)) continue;
    // Below native code that has no frame, the chain lacks the address of the function's code.
    const CodeAddress code = sample.frames[i];
    if (IsV8Code(code))
      sample.marks.push_back({i, CapturedQuestion(sample, entries[0], code).Words()});
    entries = entries.subspan(1);
  }
}

void V8Frames::AddBeyondCopy(StackSample& sample) const {
  const Unwinder copy(sample.thread, sample.stack);
  // The walk has ended at the first frame whose record is not in the copy.
  bool has_first = !sample.marks.empty() && sample.marks.back().frame + 1 == sample.frames.size();
  const uint64_t first_cut_record = copy.stack_pointer() + sample.stack.size() - 8;
  for (const v8_entry& entry : EntriesFrom(sample, first_cut_record)) {
    const CodeAddress code = FindIn(sample, entry.address);
    if (std::exchange(has_first, false) || !IsV8Code(code)) continue;
    sample.marks.push_back({sample.frames.size(), CapturedQuestion(sample, entry, code).Words()});
    sample.frames.push_back(code);
  }
}

// Nothing if the chain of frames is broken. The end of the copy counts as an entry frame.
std::optional<uint64_t> V8Frames::EntryFrameAbove(const Unwinder& stack, uint64_t frame) const {
  while (const std::optional<uint64_t> caller = stack.Peek(frame)) {
    if (IsAmong(stack.Peek(frame + facts_.frames.marker_slot).value_or(0), facts_.entry_markers))
      break;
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
    if (!IsAmong(stack.Peek(frame + facts_.frames.marker_slot).value_or(0),
                 facts_.frames.exit_markers))
      continue;
    // It holds its stack pointer where a function's frame holds the closure.
    const uint64_t top = stack.Peek(frame + facts_.frames.closure_slot).value_or(0);
    if (top <= stack_pointer || frame - top > V8_MAX_EXIT_FRAME_BYTES) continue;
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
