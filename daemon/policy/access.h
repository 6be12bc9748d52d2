// The kernel checks only the daemon's credentials, so these apply its rules to a caller.
#pragma once

#include <string>

#include "daemon/policy/caller.h"
#include "lib/base/fd.h"

namespace tracerd::inline policy {

// The ptrace rule for one thread; always OK for scope `host`. NotFound if the thread has gone.
Status MayTrace(const Caller& caller, pid_t tid);

// Opens a regular file for reading, with the caller's rights and never the daemon's, and without
// blocking on a FIFO or touching a device. `path` is as process `pid` sees it: inside its root, and
// from its working directory if relative. With pid 0 it is an absolute path in the daemon's root.
StatusOr<Fd> OpenAsCaller(const Caller& caller, pid_t pid, const std::string& path);

// The same inside a root directory that is open already, which outlasts its process.
StatusOr<Fd> OpenInRootAsCaller(const Caller& caller, int root, const std::string& path);

}  // namespace tracerd::inline policy
