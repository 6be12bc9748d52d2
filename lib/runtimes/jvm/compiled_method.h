// Reads what the compiler recorded about an nmethod.
#pragma once

#include "lib/runtimes/jvm/blobs.h"
#include "lib/runtimes/jvm/questions.h"

namespace tracerd::inline runtimes::jvm {

// Adds to `facts` what only a compiled method has. Returns the methods at `pc`, innermost first;
// none if the nmethod is half made, or its class has been unloaded.
std::vector<ManagedFrame> DescribeCompiledMethod(TargetMemory& memory, const Layout& layout,
                                                 const Architecture& cpu, const Blob& blob,
                                                 uint64_t pc, bool is_interrupted,
                                                 CodeFacts& facts);

}  // namespace tracerd::inline runtimes::jvm
