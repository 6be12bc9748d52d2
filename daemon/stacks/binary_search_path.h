// Where a library or program that is named without a directory may be.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/policy/caller.h"

namespace tracerd::inline stacks {

// Whether "libc" or "libc.so.6" means the file at `path`.
bool NamesBinary(std::string_view name, std::string_view path);

// Paths as process `pid` sees them, best first: what it has mapped, its working directory, the
// dynamic loader's cache, then the usual directories. Few of them exist.
std::vector<std::string> BinaryCandidates(const Caller& caller, pid_t pid, const std::string& name);

}  // namespace tracerd::inline stacks
