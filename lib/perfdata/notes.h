// The codes of the notes that reading a perf.data file can add to its stream.
#pragma once

#include <string_view>

namespace tracerd::inline perfdata {

inline constexpr std::string_view kNoNamesNote = "perf_data_no_names";
inline constexpr std::string_view kIncompleteNote = "perf_data_incomplete";

inline bool IsPerfDataNote(std::string_view code) { return code.starts_with("perf_data_"); }

}  // namespace tracerd::inline perfdata
