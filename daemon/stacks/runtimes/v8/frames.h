// Finds V8's frames in a sample. lib/runtimes/v8/questions.h describes them.
#pragma once

#include "daemon/stacks/runtimes/runtime.h"
#include "lib/runtimes/v8/questions.h"

namespace tracerd::inline stacks {

class V8Frames {
 public:
  // `file` holds V8.
  V8Frames(const V8Facts& facts, const CodeFile& file) : facts_(facts), file_(&file.record()) {}

  bool IsInV8File(CodeAddress code) const {
    return code.file != nullptr && &code.file->record() == file_;
  }
  bool IsBuiltin(CodeAddress code) const {
    return IsInV8File(code) && code.offset >= facts_.builtins_start &&
           code.offset < facts_.builtins_end;
  }
  static bool IsGenerated(CodeAddress code) {
    return code.file != nullptr && code.file->record().kind == v1::Module::JIT;
  }
  bool IsV8Code(CodeAddress code) const { return IsBuiltin(code) || IsGenerated(code); }

  // Marks the sample's last frame, which runs V8's code, if a function may be running there. An
  // interrupted frame gets two marks: the first supposes that the frame pointer is the code's own,
  // and the second that it is still or again the caller's.
  void Mark(const Unwinder& unwinder, StackSample& sample) const;
  // Marks a sample that has no copy of its stack, from its capture.
  void MarkChain(StackSample& sample) const;
  // Adds and marks the captured frames that lie beyond the copy of the stack.
  void AddBeyondCopy(StackSample& sample) const;
  const v8_settings& settings() const { return facts_.frames; }
  // The frame by which JavaScript has called the native code at `stack_pointer`.
  std::optional<ThreadState> FindExitFrame(const StackSample& sample, uint64_t stack_pointer) const;

 private:
  V8FrameQuestion QuestionFor(const Unwinder& unwinder, const StackSample& sample,
                              CodeAddress code) const;
  CodeAddress CallerOfFrameless(const Unwinder& unwinder, const StackSample& sample) const;
  std::optional<uint64_t> EntryFrameAbove(const Unwinder& stack, uint64_t frame) const;

  const V8Facts facts_;
  const FileRecord* const file_;
};

}  // namespace tracerd::inline stacks
