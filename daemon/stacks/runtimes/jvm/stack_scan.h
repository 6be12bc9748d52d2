// Finds the Java frames above the place where a walk was cut.
//
// A stack also holds return addresses that earlier calls have left behind. The frames that follow
// from such an address soon join the real ones. So the scan follows every candidate, and keeps only
// what all of them have in common.
#pragma once

#include "daemon/stacks/runtimes/jvm/frame_walker.h"

namespace tracerd::inline stacks {

enum class JavaCut : uint8_t { kInNativeCode, kInGeneratedCode, kAtReturnBarrier };

// The result means nothing if the walker is then pending.
std::optional<JavaFrame> FindJavaFrameAbove(JavaFrameWalker& walker, uint64_t stack_pointer,
                                            JavaCut cut);

// Whether native code can return to this place.
bool CallsNativeCode(const jvm::CodeFacts& code);

}  // namespace tracerd::inline stacks
