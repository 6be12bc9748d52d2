// Judging where a walk of a stack has ended.
#pragma once

#include <string_view>

#include "lib/binary/unwinder.h"
#include "tracerd/v1/batch.pb.h"

namespace tracerd::inline binary {

// For the step that did not move.
inline v1::Stack::End EndOf(UnwindStep step) {
  switch (step) {
    case UnwindStep::kOutermost:
      return v1::Stack::COMPLETE;
    case UnwindStep::kCopyExhausted:
      return v1::Stack::COPY_EXHAUSTED;
    case UnwindStep::kNoRule:
      return v1::Stack::NO_UNWIND_RULE;
    default:
      return v1::Stack::BAD_FRAME;
  }
}

// The C library keeps no frame pointers, so by them alone a stack goes no further than these.
inline bool IsNearRoot(std::string_view function) {
  return function == "main" || function == "start_thread" || function.starts_with("__libc_start_");
}

}  // namespace tracerd::inline binary
