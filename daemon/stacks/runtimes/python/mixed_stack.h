// Puts Python frames among a sample's native frames, in the order of the calls.
#pragma once

#include <span>
#include <vector>

#include "daemon/stacks/symbolizer.h"

namespace tracerd::inline stacks::python {

// The Python frames of one sample, innermost first.
struct PythonStack {
  // The frames that one call of the interpreter's C function runs.
  struct Run {
    // The index in `frames` just after the run's outermost.
    size_t end = 0;
    // An address in that call's native frame; 0 if none is known.
    uint64_t stack_address = 0;
  };

  std::vector<CodeAddress> frames;
  std::vector<Run> runs;
  v1::Stack::End end = v1::Stack::COMPLETE;
};

// What a native frame is to the interpreter.
enum class Role : uint8_t {
  // In another file, such as an extension or the C library.
  kForeign,
  // In the interpreter, but doing work that a user would look for, such as collecting garbage.
  kNotable,
  // The function that interprets bytecode.
  kEvaluator,
  // The rest of the interpreter. Its time belongs to the Python function that it works for.
  kDispatch,
};

// `roles` has one entry for each of the sample's frames.
void MixStacks(const PythonStack& python, std::span<const Role> roles, bool keeps_dispatch,
               StackSample& sample);

}  // namespace tracerd::inline stacks::python
