// The static probes that <sys/sdt.h> records in a binary's notes.
#pragma once

#include <vector>

#include "lib/binary/elf_file.h"
#include "lib/binary/names.h"

namespace tracerd::inline binary {

std::vector<UsdtProbe> FindUsdtProbes(const ElfFile& file);

}  // namespace tracerd::inline binary
