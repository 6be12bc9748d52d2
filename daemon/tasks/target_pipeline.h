// Finds the processes that read a client's output. Each event that they caused would be written to
// them, and make them cause more.
#pragma once

#include <sys/types.h>

#include <set>
#include <vector>

namespace tracerd::inline tasks {

// Those of `candidates` whose stdin is a pipe from `writer`, or from another of them.
std::set<pid_t> FindPipeReaders(pid_t writer, const std::vector<pid_t>& candidates);

}  // namespace tracerd::inline tasks
