#include "lib/runtimes/python/blocked_thread.h"

#include <absl/container/flat_hash_set.h>

#include "lib/runtimes/python/code_object.h"

namespace tracerd::inline runtimes::python {
namespace {

constexpr int kMaxSearchSteps = 16384;
constexpr int kMaxFrames = 512;
// How much of the C stack may lie between the system call and the interpreter.
constexpr uint64_t kMaxNativeBytes = 64 << 10;

class ThreadReader {
 public:
  ThreadReader(TargetMemory& memory, const python_layout& layout, uint64_t stack_pointer)
      : memory_(memory), layout_(layout), stack_pointer_(stack_pointer) {
    for (uint64_t offset = 0; offset < kMaxNativeBytes; offset += 8) {
      const std::optional<uint64_t> word = memory.Word(stack_pointer + offset);
      if (!word) break;
      on_stack_.insert(*word);
    }
  }

  std::vector<python_entry> Read() {
    uint64_t interpreter = Word(layout_.interpreters);
    uint64_t thread = 0;
    for (int step = 0; step < kMaxSearchSteps && (thread != 0 || interpreter != 0); ++step) {
      if (thread == 0) {
        thread = Word(interpreter + layout_.interpreter_threads);
        interpreter = Word(interpreter + layout_.interpreter_next);
        continue;
      }
      // A thread that gives up the GIL keeps its state's address, to take the GIL again.
      if (on_stack_.erase(thread) != 0 && StartAt(thread)) return Walk();
      thread = Word(thread + layout_.thread_next);
    }
    return {};
  }

 private:
  uint64_t Word(uint64_t address) { return memory_.Word(address).value_or(0); }
  uint8_t MarkOf(uint64_t frame) {
    return memory_.Load<uint8_t>(frame + layout_.frame_mark).value_or(0);
  }
  bool IsShim(uint64_t frame) {
    return layout_.run_end == PYTHON_SHIM_FRAME && MarkOf(frame) >= PYTHON_FIRST_SHIM_OWNER;
  }

  // Returns whether the state's innermost run belongs to this stack. Another thread's state may be
  // on it too, left there by a wait for the GIL.
  bool StartAt(uint64_t thread) {
    cframe_ = layout_.thread_cframe != 0 ? Word(thread + layout_.thread_cframe) : 0;
    frame_ = Word(layout_.thread_frame != 0 ? thread + layout_.thread_frame
                                            : cframe_ + layout_.cframe_frame);
    if (frame_ == 0) return false;
    if (cframe_ != 0) return cframe_ - stack_pointer_ < kMaxNativeBytes;
    if (layout_.run_end != PYTHON_SHIM_FRAME) {
      // A thread's pthread_t is at the top of its stack, unless it is the first thread.
      constexpr uint64_t kMaxNearBytes = 1 << 20;
      const bool is_near = Word(thread + layout_.thread_id) - stack_pointer_ < kMaxNearBytes;
      return on_stack_.contains(frame_) && (is_near || Word(thread + layout_.thread_next) == 0);
    }
    uint64_t shim = frame_;
    for (int i = 0; i < kMaxSearchSteps && shim != 0 && !IsShim(shim); ++i) {
      shim = Word(shim + layout_.frame_previous);
    }
    return shim - stack_pointer_ < kMaxNativeBytes;
  }

  std::vector<python_entry> Walk() {
    std::vector<python_entry> entries;
    for (int i = 0; i < kMaxFrames; ++i, frame_ = Word(frame_ + layout_.frame_previous)) {
      if (frame_ != 0 && IsShim(frame_)) {
        entries.push_back({.address = frame_, .kind = PYTHON_END_OF_RUN});
        continue;
      }
      const std::optional<python_entry> entry = frame_ != 0 ? ReadFrame() : std::nullopt;
      if (!entry) {
        entries.push_back({.kind = frame_ == 0 ? __u8{PYTHON_WHOLE} : __u8{PYTHON_BROKEN}});
        break;
      }
      entries.push_back(*entry);
      if (layout_.run_end == PYTHON_EVERY_FRAME ||
          (layout_.run_end == PYTHON_ENTRY_FLAG && MarkOf(frame_) != 0)) {
        entries.push_back({.address = cframe_, .kind = PYTHON_END_OF_RUN});
        if (cframe_ != 0) cframe_ = Word(cframe_ + layout_.cframe_previous);
      }
    }
    return entries;
  }

  std::optional<python_entry> ReadFrame() {
    const uint64_t address = Word(frame_ + layout_.frame_code) & ~PYTHON_POINTER_TAG;
    const std::optional<CodeObject> code = ReadCodeObject(memory_, layout_, address);
    if (!code) return std::nullopt;
    const uint64_t copy = static_cast<uint32_t>(Word(frame_ + layout_.frame_copy_index));
    uint64_t bytecode = layout_.code_bytecode != 0 ? address + layout_.code_bytecode : 0;
    if (layout_.code_copies != 0 && copy != 0) {
      bytecode = Word(Word(address + layout_.code_copies) + 8 + 8 * copy);
    }
    return python_entry{
        .address = address,
        .fingerprint = code->fingerprint,
        .instruction = static_cast<int32_t>(Word(frame_ + layout_.frame_instruction) - bytecode),
        .kind = PYTHON_FRAME};
  }

  TargetMemory& memory_;
  const python_layout& layout_;
  const uint64_t stack_pointer_;
  absl::flat_hash_set<uint64_t> on_stack_;
  uint64_t frame_ = 0;
  uint64_t cframe_ = 0;
};

}  // namespace

std::vector<python_entry> ReadBlockedThread(TargetMemory& memory, const python_layout& layout,
                                            uint64_t stack_pointer) {
  return ThreadReader(memory, layout, stack_pointer).Read();
}

}  // namespace tracerd::inline runtimes::python
