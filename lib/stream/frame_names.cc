#include "lib/stream/frame_names.h"

#include "lib/base/text.h"

namespace tracerd::inline stream {

std::string_view ModuleName(const v1::Module& module) {
  const std::string_view path = module.path();
  return path.substr(path.rfind('/') + 1);
}

std::string FrameName(const Segment& segment, const v1::Frame& frame) {
  if (!frame.locations().empty()) {
    const std::string_view name = segment.text(frame.locations().rbegin()->function());
    if (!name.empty()) return std::string(name);
  }
  if (segment.module(frame.module()).kind() == v1::Module::JIT) {
    return fmt::format("[JIT code at {:#x}]", frame.address() - frame.function_offset());
  }
  const std::string_view module = ModuleName(segment.module(frame.module()));
  if (frame.unnamed() == v1::Frame::HIDDEN) return "[kernel]";
  if (module.empty()) return "[unknown]";
  return fmt::format("{}+{:#x}", module, frame.address());
}

std::string FunctionNameOf(const Segment& segment, v1::Frame frame) {
  frame.set_address(frame.address() - frame.function_offset());
  frame.clear_function_offset();
  return FrameName(segment, frame);
}

std::string StackEndName(v1::Stack::End end) {
  return v1::Stack::End_IsValid(end) ? Lowercase(v1::Stack::End_Name(end)) : "unknown";
}

}  // namespace tracerd::inline stream
