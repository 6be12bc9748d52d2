// Refuses a uretprobe where a kernel's faults would let it harm more than the user has agreed to.
#pragma once

#include <memory>

#include "daemon/kernel/probes/uprobe_layout.h"

namespace tracerd::inline probes {

// Whether this x86-64 kernel ends a uretprobe with a system call that seccomp filters see, and
// commonly answer by killing the process. `release` is as `uname -r` prints it.
bool UretprobeMeetsSeccomp(std::string_view release);

// Fails if the layout has return probes that could reach a thread outside the target, or meet a
// seccomp filter.
Status CheckReturnProbes(const Target& target, const UprobeLayout& layout);

// Before Linux 6.13, a uretprobe rewrites the return address in every process that traps at its
// instruction, also if that is for another session's probe (handler_chain). So two sessions with
// different targets cannot probe one instruction if just one of them does so with a uretprobe. This
// holds a layout's instructions against that, until the result is dropped.
StatusOr<std::shared_ptr<void>> ClaimSites(const Target& target, const UprobeLayout& layout);

}  // namespace tracerd::inline probes
