// Finds the native frames by which HotSpot calls a Java method, or starts a Java thread.
#pragma once

#include "daemon/stacks/site_source.h"

namespace tracerd::inline stacks {

// `callers` are the frames that follow a call stub, and `vm` is libjvm.so. Returns how many of the
// first are dispatch frames.
size_t CountJavaDispatchFrames(std::span<const CodeAddress> callers, const CodeFile& vm,
                               SiteSource& sites);

}  // namespace tracerd::inline stacks
