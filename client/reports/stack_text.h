// The stack of one listed call, leaf first.
#pragma once

#include "lib/base/output.h"
#include "lib/stream/segment.h"

namespace tracerd::inline reports {

// For a cell of CSV: the names, joined by ';'.
std::string JoinedFrames(const Segment& segment, const v1::Stack& stack);
// An indented line for each frame.
void WriteStackText(Output& out, const Segment& segment, const v1::Stack& stack);

}  // namespace tracerd::inline reports
