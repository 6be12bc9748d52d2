// Samples that were taken while the kernel handled a uprobe, of any session or tool. Their program
// counter is just past the breakpoint, or in the kernel's page where the probed instruction runs.
#pragma once

#include "daemon/stacks/site_source.h"

namespace tracerd::inline stacks {

// Unwinds such a sample again, and keeps the new stack if it is consistent. Other samples are left
// alone.
void RewalkIfInProbe(StackSample& sample, const SymbolizerOptions& options, SiteSource& sites);

}  // namespace tracerd::inline stacks
