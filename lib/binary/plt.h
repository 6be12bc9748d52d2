// The stubs through which a binary calls into others. No symbol covers them.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lib/binary/elf_file.h"

namespace tracerd::inline binary {

struct PltStub {
  uint64_t address = 0;
  uint64_t size = 0;
  // What it calls: a symbol, or else the IFUNC whose resolver is at this address.
  std::string_view target;
  uint64_t resolver = 0;
};

bool IsInPlt(const ElfFile& file, uint64_t address);

// Linkers lay stubs out differently, so each is known by the GOT slot that it jumps through.
std::vector<PltStub> FindPltStubs(const ElfFile& file);

}  // namespace tracerd::inline binary
