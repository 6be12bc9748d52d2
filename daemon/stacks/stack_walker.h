// Unwinds a batch of samples side by side. Each goes on until it meets an address that is not
// cached, and then all the missing addresses are fetched at once.
#pragma once

#include <span>

#include "daemon/stacks/walk.h"

namespace tracerd::inline stacks {

// Sets each sample's frames, end and method.
void WalkStacks(std::span<StackSample> samples, const SymbolizerOptions& options,
                SiteSource& sites);

}  // namespace tracerd::inline stacks
