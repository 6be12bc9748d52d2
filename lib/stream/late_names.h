// Rows that name a frame after its samples were sent, as a JIT's map may do.
#pragma once

#include <string_view>

namespace tracerd::inline stream {

// They describe earlier rows, so no window of time leaves them out.
inline constexpr std::string_view kLateNameType = "late_name";

}  // namespace tracerd::inline stream
