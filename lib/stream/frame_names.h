// How every report names a frame.
#pragma once

#include <string>

#include "lib/stream/segment.h"

namespace tracerd::inline stream {

// The last component of a module's path.
std::string_view ModuleName(const v1::Module& module);

// The function that holds the frame's code; else "libc.so.6+0x1234", "[kernel]" or "[unknown]".
std::string FrameName(const Segment& segment, const v1::Frame& frame);

// Like FrameName, but all addresses in an unnamed function share one name if its start is known.
std::string FunctionNameOf(const Segment& segment, v1::Frame frame);

// "complete", "copy_exhausted" and so on.
std::string StackEndName(v1::Stack::End end);

}  // namespace tracerd::inline stream
