// Copies rows from any number of segments into one source's batches. Only the definitions that the
// rows use go with them, each once.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/text.h"
#include "lib/stream/batch_builder.h"
#include "lib/stream/segment.h"

namespace tracerd::inline stream {

// The name that a JIT's map gave to a frame after its samples were taken.
struct LateName {
  const Segment& segment;
  const v1::Frame& frame;
};

bool IsInKernel(const v1::Module& module, uint64_t address);
// The module of the frame that stands for the kernel's.
v1::Module HiddenKernel();

struct CopyOptions {
  // Frames that differ only in their address within a line, or within a function that has no lines,
  // become one.
  bool merges_addresses = false;
  // The kernel's frames in a stack become one without a name.
  bool hides_kernel = false;
  std::function<void(v1::TaskLabels&)> edit_labels;
  // Asked about each frame of a JIT that has no name. Without it, such a frame keeps its address,
  // so that a later copy can ask.
  std::function<std::optional<LateName>(const v1::Module&, uint64_t address)> late_name;
};

class RowCopier {
 public:
  RowCopier(uint32_t source, BatchBuilder::Publish publish, CopyOptions options = {});

  // Its segment goes on until StartSegment, however often it is flushed.
  BatchBuilder& builder() { return *builder_; }
  const CopyOptions& options() const { return options_; }
  // Call it after a flush. It ends the life of all ids, those of tables too.
  void StartSegment();

  BatchBuilder::TableId Table(const v1::Schema& schema);
  // These take an id of the segment's, and give the builder's.
  uint32_t String(const Segment& segment, uint64_t id);
  uint32_t Frame(const Segment& segment, uint64_t id);
  uint32_t Stack(const Segment& segment, uint64_t id);
  uint32_t Labels(const Segment& segment, uint64_t id);
  uint32_t Labels(v1::TaskLabels labels);

  // Adds `shift_ns` to its times. The cells that it returns may be changed until the next row.
  uint64_t* CopyRow(const Rows& rows, size_t row, int64_t shift_ns = 0);
  void CopyLoss(const v1::Loss& loss, int64_t shift_ns = 0);

 private:
  struct Ids;
  struct Plan;

  Ids& IdsOf(const Segment& segment) const;
  const Plan& PlanOf(const RowSchema& schema);
  uint32_t String(const Segment& segment, Ids& ids, uint64_t id);
  uint32_t Frame(const Segment& segment, Ids& ids, uint64_t id);
  uint32_t DefineFrame(const Segment& segment, Ids& ids, const v1::Frame& frame);
  uint32_t HiddenKernelFrame();
  void CopyKernelNames(const Segment& segment, uint64_t address);

  const uint32_t source_;
  const BatchBuilder::Publish publish_;
  const CopyOptions options_;
  std::optional<BatchBuilder> builder_;
  // Tells this segment from those of earlier copies, whose ids an input segment may still hold.
  uint64_t serial_ = 0;
  StringMap<BatchBuilder::TableId> tables_;
  StringMap<uint32_t> labels_;
  std::vector<uint32_t> frames_;
  std::vector<uint64_t> cells_;
};

}  // namespace tracerd::inline stream
