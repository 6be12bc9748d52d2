// Which line each instruction of a code object belongs to. The encoding changed in 3.10 and 3.11.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tracerd::inline runtimes::python {

// Each word of the result is a range of instructions: its end in the high half, and its line, or 0
// if it has none, in the low half. The units are those of python_entry::instruction.
std::vector<uint64_t> DecodeLineTable(int minor_version, std::string_view table,
                                      uint32_t first_line);

// 0 if the table does not say.
uint32_t LineOf(std::span<const uint64_t> ranges, uint32_t instruction);

}  // namespace tracerd::inline runtimes::python
