// Runs a BPF iterator over the kernel's tasks or files.
#pragma once

#include <string>

#include "lib/base/fd.h"

namespace tracerd::inline bpf {

StatusOr<Fd> LinkIterator(int program_fd);
// Runs it once, to its end, and returns what the program wrote.
StatusOr<std::string> RunIterator(const Fd& link);

}  // namespace tracerd::inline bpf
