// The running kernel's symbols, as one table that all sessions share.
#pragma once

#include <memory>

#include "lib/binary/kallsyms.h"

namespace tracerd::inline stacks {

// A fingerprint of the loaded code. It changes whenever /proc/kallsyms does, and is far cheaper to
// read.
size_t LoadedCodeState();

// The table is read again if modules or BPF programs have changed since. It takes some 100 ms to
// read, and is freed with its last holder.
StatusOr<std::shared_ptr<const KernelSymbols>> SharedKernelSymbols();

}  // namespace tracerd::inline stacks
