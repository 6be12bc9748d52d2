#include "client/reports/stack_text.h"

#include "lib/base/text.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline reports {

std::string JoinedFrames(const Segment& segment, const v1::Stack& stack) {
  std::vector<std::string> frames;
  for (const uint32_t id : stack.frames()) frames.push_back(FrameName(segment, segment.frame(id)));
  if (stack.end() != v1::Stack::COMPLETE) frames.emplace_back("[truncated]");
  return fmt::format("{}", fmt::join(frames, ";"));
}

void WriteStackText(Output& out, const Segment& segment, const v1::Stack& stack) {
  for (const uint32_t id : stack.frames()) {
    const v1::Frame& frame = segment.frame(id);
    out.Print("        {}", Printable(FrameName(segment, frame)));
    if (frame.locations_size() > 0 && frame.locations().rbegin()->line() != 0) {
      const v1::Location& location = *frame.locations().rbegin();
      out.Print("  {}:{}", Printable(segment.text(location.file())), location.line());
    }
    out.Append('\n');
  }
  if (stack.end() != v1::Stack::COMPLETE) {
    out.Print("        [truncated: {}]\n", StackEndName(stack.end()));
  }
}

}  // namespace tracerd::inline reports
