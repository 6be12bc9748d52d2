// How a stream describes the kernel's code.
#pragma once

#include "lib/binary/kallsyms.h"
#include "lib/stream/batch_builder.h"

namespace tracerd::inline binary {

// `owner` is as in KernelSymbol::module. `text_start` is the address of _stext, or 0.
v1::Module KernelModule(std::string_view owner, uint64_t text_start);

// Of a loaded module, or with "" of the kernel itself. Empty if it is not known.
std::string RunningKernelBuildId(std::string_view module);

void DescribeKernelFrame(BatchBuilder& builder, const v1::Module& module, uint64_t address,
                         const std::optional<KernelSymbol>& symbol, v1::Frame& frame);

}  // namespace tracerd::inline binary
