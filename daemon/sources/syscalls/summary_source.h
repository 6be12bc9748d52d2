// The syscalls source for a summary: the kernel adds up each call's count, errors and time.
#pragma once

#include "daemon/kernel/syscalls/syscall_programs.h"

namespace tracerd::sources::syscalls {

// `request` has the filters, and no calls yet.
StatusOr<std::unique_ptr<Source>> CreateSummarySource(const SourceContext& context,
                                                      std::span<const Syscall* const> calls,
                                                      SyscallRequest request);

}  // namespace tracerd::sources::syscalls
