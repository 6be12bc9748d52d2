// The modules, functions, frames and stacks of any number of segments and hosts, each held once
// under an id that lasts as long as the table.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/types/span.h>

#include <deque>
#include <string>
#include <tuple>
#include <vector>

#include "lib/analysis/fold_limits.h"
#include "lib/base/text.h"
#include "lib/stream/segment.h"

namespace tracerd::inline analysis {

using ModuleId = uint32_t;
using FileId = uint32_t;
using FunctionId = uint32_t;
using FrameId = uint32_t;
using StackId = uint32_t;

// Whether an inlined function is a level of its own, or part of the function that holds its code.
enum class Inlining { kMerge, kShow };

// A cut stack did not reach the start of its thread, though it was meant to.
inline bool IsCut(v1::Stack::End end) {
  return end != v1::Stack::COMPLETE && end != v1::Stack::LEAF_ONLY;
}

class FrameTable {
 public:
  // Known by its name and its module's path, so that it is the same function on every host.
  struct Function {
    std::string name;
    // The symbol as the file has it, or "" if that is `name`.
    std::string raw_name;
    ModuleId module = 0;
    // False where `name` only stands in for one, as "libc.so.6+0x1234" does.
    bool named = false;
    // True until a frame in code of its own is seen.
    bool only_inlined = true;
  };
  struct Location {
    FunctionId function = 0;
    FileId file = 0;
    uint32_t line = 0;
  };
  struct Frame {
    ModuleId module = 0;
    uint64_t address = 0;
    uint32_t function_offset = 0;
    bool address_is_file_offset = false;
    // Innermost first, and never empty.
    std::vector<Location> locations;

    // The function that holds the code, and the address at which it starts.
    FunctionId function() const { return locations.back().function; }
    uint64_t entry() const { return address - function_offset; }
  };
  struct Stack {
    // Leaf first, and never empty.
    std::vector<FrameId> frames;
    v1::Stack::End end = v1::Stack::COMPLETE;
  };

  static constexpr FileId kNoFile = 0;
  static constexpr FrameId kUnknownFrame = 0;
  // "[truncated]", which stands at the root of a cut stack.
  static constexpr FrameId kTruncatedFrame = 1;

  // Past its limits, a new stack keeps only its leaf and ends as SHED, and a new frame is unknown.
  FrameTable();
  FrameTable(const FrameTable&) = delete;
  FrameTable& operator=(const FrameTable&) = delete;

  // Take an id of the segment's. Only the first use of each in a segment costs a lookup.
  FrameId AddFrame(const Segment& segment, uint64_t frame_id);
  StackId AddStack(const Segment& segment, uint64_t stack_id);
  // Gives a frame that had no name those of another, in every stack that holds it.
  void Rename(FrameId nameless, FrameId named);

  const v1::Module& module(ModuleId id) const { return modules_[id]; }
  const std::string& file(FileId id) const { return files_[id]; }
  const Function& function(FunctionId id) const { return functions_[id]; }
  const Frame& frame(FrameId id) const { return frames_[id]; }
  const Stack& stack(StackId id) const { return stacks_[id]; }
  const Frame& leaf(StackId id) const { return frames_[stacks_[id].frames.front()]; }
  const v1::Module& module_of(FunctionId id) const { return modules_[functions_[id].module]; }
  size_t modules() const { return modules_.size(); }
  size_t functions() const { return functions_.size(); }
  size_t frames() const { return frames_.size(); }
  size_t stacks() const { return stacks_.size(); }
  bool has_cut_stacks() const { return stack_room_.has_refused(); }
  bool has_lost_frames() const { return frame_room_.has_refused(); }

  // Replaces `path` with the stack's functions, leaf first.
  void FunctionsOf(StackId id, Inlining inlining, std::vector<FunctionId>& path) const;

 private:
  struct SegmentIds;

  SegmentIds& IdsOf(const Segment& segment) const;
  FrameId AddFrame(const Segment& segment, SegmentIds& ids, uint64_t frame_id);
  FrameId InternFrame(const Segment& segment, const v1::Frame& frame);
  bool TakeFrameRoom(size_t bytes);
  ModuleId InternModule(const v1::Module& module);
  FileId InternFile(std::string_view path);
  FunctionId InternFunction(ModuleId module, std::string_view name, std::string_view raw_name,
                            bool named);

  // Tells this table from an earlier one at the same address, whose ids a segment may still hold.
  uint64_t serial_;
  FoldRoom stack_room_{kStackBytesLimit};
  // For frames, with their functions, files and modules.
  FoldRoom frame_room_{kFrameBytesLimit};
  std::deque<v1::Module> modules_;
  std::deque<std::string> files_;
  std::deque<Function> functions_;
  std::vector<Frame> frames_;
  std::deque<Stack> stacks_;
  StringMap<ModuleId> module_ids_;
  StringMap<FileId> file_ids_;
  StringMap<FunctionId> function_ids_;
  // With the function, since a JIT reuses addresses and a helper may fail for a while.
  absl::flat_hash_map<std::tuple<ModuleId, uint64_t, FunctionId>, FrameId> frame_ids_;
  absl::flat_hash_map<std::pair<absl::Span<const FrameId>, int>, StackId> stack_ids_;
};

}  // namespace tracerd::inline analysis
