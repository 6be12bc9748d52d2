// Which print format an event is printed with. For most it is the one in the format file. System
// calls, probes and the tracers' own records are printed by code in the kernel that says otherwise,
// so formats that do the same are written here.
#pragma once

#include <string>

#include "lib/tracefmt/print_plan.h"

namespace tracerd::inline tracefmt {

// Conversions that the kernel's printf lacks.
inline constexpr char kSyscallArgumentLetter = 'V';  // In decimal below 10, else as "0x%lx".
inline constexpr char kPlaceLetter = 'Y';            // See AppendKernelPlace.
inline constexpr char kMarkerLetter = 'W';           // As "%s", without a final line end.
inline constexpr char kUserBytesLetter = 'Q';        // As "%*phC", of any length.
inline constexpr char kModeLetter = 'M';             // As ", mode: 0%03o"; nothing for -1.

struct PrintSource {
  // Printed first, as it is.
  std::string prefix;
  std::string format;
};

PrintSource KernelPrintSource(const RowSchema& schema, const PrintSettings& settings);

// "sched_switch: ". A probe keeps its whole name, as the user wrote it.
std::string EventLabel(const RowSchema& schema);

}  // namespace tracerd::inline tracefmt
