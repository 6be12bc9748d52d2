// What a stack says about a wait: where in the program it is, and which well-known lock it is for.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/analysis/frame_table.h"

namespace tracerd::inline analysis {

// The frame that the program's author would look at: the innermost that is not in the kernel, the C
// library or a runtime's own code. Nothing if the stack has only the kernel's.
std::optional<size_t> OwnFrameOf(const FrameTable& table, StackId stack);

enum class KnownLock : uint8_t {
  kNone,
  // A lock that the kernel cannot tell from a wait for work, such as one of PostgreSQL's.
  kOther,
  kGil,
  kJavaMonitor,
  kSafepoint,
};

KnownLock KnownLockOf(const FrameTable& table, StackId stack);

// Whether it waits for a thread to end.
bool IsJoin(const FrameTable& table, StackId stack);

}  // namespace tracerd::inline analysis
