// The kernel's %p extensions: Documentation/core-api/printk-formats.rst.
#pragma once

#include <string>
#include <string_view>

#include "lib/stream/segment.h"
#include "lib/tracefmt/kernel_printf.h"

namespace tracerd::inline tracefmt {

// Whether the extension prints the pointer itself, or the bytes that it points to. One that is
// neither follows pointers in the kernel's memory.
bool PrintsAddress(std::string_view extension);
bool PrintsPointee(std::string_view extension);

void AppendAddress(std::string& out, const Conversion& conversion, const Segment& segment,
                   uint64_t address);
void AppendPointee(std::string& out, const Conversion& conversion, std::string_view bytes);

// The options sym-offset and sym-addr.
struct SymbolStyle {
  bool offset = false;
  bool address = false;
};

// As the function tracer and stack traces print a place in the kernel: seq_print_ip_sym.
void AppendKernelPlace(std::string& out, SymbolStyle style, const Segment& segment,
                       uint64_t address);

}  // namespace tracerd::inline tracefmt
