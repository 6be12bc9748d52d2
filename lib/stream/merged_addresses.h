// Marks samples whose frames are right in their functions and lines, but not in their addresses.
#pragma once

#include <string_view>

namespace tracerd::inline stream {

// In the grant of the source.
inline constexpr std::string_view kMergedAddressesProperty = "merged_addresses";

}  // namespace tracerd::inline stream
