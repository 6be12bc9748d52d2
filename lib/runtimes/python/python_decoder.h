// Answers the daemon's questions about a CPython process. capture_format.h explains its layout.
#pragma once

#include "lib/runtimes/decoder.h"
#include "lib/runtimes/python/layout.h"

namespace tracerd::inline runtimes::python {

// A question's first word.
enum Question : uint64_t {
  // The answer's words are the python_layout.
  kLayout,
  // With a code object's address and fingerprint. The answer has one frame, at the code's first
  // line, and its words are the ranges of line_table.h.
  kCode,
  // With a stack pointer. The answer's words are that thread's python_entry list.
  kBlockedThread,
};

std::unique_ptr<RuntimeDecoder> CreateDecoder(Build build);

}  // namespace tracerd::inline runtimes::python
