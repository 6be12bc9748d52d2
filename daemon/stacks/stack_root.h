// Judges whether a stack that ends in frame pointers is whole. That goes by the names of its
// functions, which in a large file come long after it has been unwound.
#pragma once

#include "daemon/stacks/site_source.h"

namespace tracerd::inline stacks {

// Whether a frame from `first` on is known to be near the root. If a name that has yet to come
// could say so, this does not wait, and leaves the sample for SettleEnd.
bool PassesRoot(StackSample& sample, size_t first, SiteSource& sites);

// Waits for the names that PassesRoot lacked, and marks the stack as whole if they show the root.
void SettleEnd(StackSample& sample, SiteSource& sites);

}  // namespace tracerd::inline stacks
