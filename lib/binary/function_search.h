// Finds function entry points by name or glob.
#pragma once

#include <span>
#include <string_view>

#include "lib/binary/elf_layout.h"
#include "lib/binary/names.h"
#include "lib/binary/symbol_table.h"

namespace tracerd::inline binary {

FunctionInfo DescribeFunction(const Symbol& symbol, const ElfLayout& layout);

// See Binary::FindFunctions. `symbols` are in order of address.
FunctionMatches SearchFunctions(std::span<const Symbol> symbols, const ElfLayout& layout,
                                std::string_view pattern);

}  // namespace tracerd::inline binary
