// Chooses the print format for an event, usually the one in its format file. The kernel prints
// system calls, probes and the tracers' own records with special code instead, so equivalent
// formats are built here.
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
  // Literal text, printed before the format.
  std::string prefix;
  std::string format;
};

PrintSource KernelPrintSource(const RowSchema& schema, const PrintSettings& settings);

// "sched_switch: ". A probe keeps its whole name, as the user wrote it.
std::string EventLabel(const RowSchema& schema);

}  // namespace tracerd::inline tracefmt
