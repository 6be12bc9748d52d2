// Finds the files that the PATH of PATH:FUNC stands for. A probe belongs to an inode, so it must go
// in the file that a process has mapped, which after an upgrade is no longer the one at its path.
#pragma once

#include "daemon/source/source.h"
#include "daemon/stacks/user_binary.h"

namespace tracerd::inline probes {

// Each file once: those that the target's processes have mapped under that name, and the one that
// they would find there now. Fails if the caller may not probe one of them. `symbolizer` must
// outlive the result.
StatusOr<std::vector<UserBinary>> FindProbedFiles(const SourceContext& context,
                                                  Symbolizer& symbolizer, const std::string& name);

}  // namespace tracerd::inline probes
