#include "daemon/kernel/tracefs/top_level_buffer.h"

#include "daemon/kernel/tracefs/tracefs.h"

namespace tracerd::inline tracefs {

Status ExpandTopLevelBuffer() {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  ASSIGN_OR_RETURN(const std::string size, ReadTracefs("buffer_size_kb"));
  // A buffer that was never used reads "7 (expanded: 1408)".
  constexpr std::string_view kMark = "expanded: ";
  const size_t mark = size.find(kMark);
  if (mark == std::string::npos) return OkStatus();
  const size_t start = mark + kMark.size();
  return WriteControl(root, "buffer_size_kb", size.substr(start, size.find(')') - start));
}

}  // namespace tracerd::inline tracefs
