// Turns one source's rows into batches. Not thread-safe: one thread at a time owns a builder.
//
//   uint64_t* row = builder.AddRow(table);     // in time order
//   row[kTimeField] = time_ns;                 // every field must be set
//   row[kCommField] = builder.String(comm);
//   builder.FlushIfFull();                     // between rows
//   ...
//   builder.Flush(watermark_ns);               // at the end of each drain, rows or not
//
// Ids are valid within a segment, and a flush may end one. Code that keeps ids across flushes
// drops them when segment() changes.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/stream/task_labels.h"
#include "tracerd/v1/batch.pb.h"

namespace tracerd::inline stream {

inline constexpr std::string_view kKernelStage = "kernel";
inline constexpr std::string_view kQueueStage = "queue";
inline constexpr std::string_view kSubscriberStage = "subscriber";

struct SegmentLimits {
  size_t bytes = size_t{2} << 20;
  uint64_t age_ns = kNever;
};

class BatchBuilder {
 public:
  using TableId = uint32_t;
  // `rows` is the total of the batch's tables.
  using Publish = std::function<void(const v1::Batch& batch, uint64_t rows)>;

  BatchBuilder(uint32_t source, Publish publish, SegmentLimits limits = {});

  // Call it before AddTable. See task_labels.h.
  void SetLabeller(Labeller labeller) { labeller_ = std::move(labeller); }

  // The id lasts as long as the builder. A schema is sent only in segments that have rows of it.
  TableId AddTable(v1::Schema schema);

  // One slot for each field, valid until the next AddRow or flush. Signed values are sign-extended.
  uint64_t* AddRow(TableId id) {
    Table& table = tables_[id];
    if (table.used + table.width > table.room) [[unlikely]]
      MakeRoom(table);
    uint64_t* row = table.cells.data() + table.used;
    table.used += table.width;
    order_.push_back(table.position);
    staged_bytes_ += table.width * sizeof(uint64_t);
    last_row_ = row;
    return row;
  }

  uint32_t String(std::string_view bytes);
  uint32_t Module(const v1::Module& module);
  uint32_t Stack(std::span<const uint32_t> frames, v1::Stack::End end, v1::Stack::Method method);
  // For a builder without a labeller, whose schemas have the field of labels already.
  uint32_t Labels(const std::shared_ptr<const v1::TaskLabels>& labels);

  // The frame that the caller knows as (`file_key`, `address`). On its first use in a segment,
  // `describe(v1::Frame&)` fills it in, and may call String and Module.
  template <typename Describe>
  uint32_t Frame(uint64_t file_key, uint64_t address, Describe&& describe) {
    const auto [entry, is_new] = frames_.try_emplace({file_key, address}, frames_.size() + 1);
    if (is_new) {
      v1::Frame& frame = *definitions().add_frames();
      describe(frame);
      staged_bytes_ += frame.ByteSizeLong();
    }
    return entry->second;
  }

  // Each is sent once in a segment, however often it is added.
  void AddKernelSymbol(uint64_t address, uint64_t size, std::string_view name,
                       std::string_view module);
  void AddKernelString(uint64_t address, std::string_view text);

  // Rows that were produced and will never be delivered; no `count` if their number is unknown.
  void AddLoss(std::string_view stage, std::optional<uint64_t> count, uint64_t time_ns,
               std::optional<uint32_t> cpu = std::nullopt);
  void AddNote(std::string_view code, std::string_view text);
  // Counts a row that was added after a later one, or behind a watermark.
  void CountLateRow() { batch_.set_late_rows(batch_.late_rows() + 1); }

  void FlushIfFull() {
    if (staged_bytes_ >= full_bytes_) [[unlikely]]
      Flush(last_row_ ? last_row_[0] : 0);
  }
  // Publishes the staged rows, and promises that no later row is older than `watermark_ns`. With no
  // rows it is nearly free, and occasionally sends just the watermark, which merging readers wait
  // for.
  void Flush(uint64_t watermark_ns);

  uint64_t segment() const { return segment_; }

 private:
  struct Table {
    v1::Schema schema;
    size_t width = 0;
    std::vector<uint64_t> cells;
    size_t used = 0;
    // 0 until the table joins the batch, so that its first row takes the slow path.
    size_t room = 0;
    uint32_t position = 0;
    uint32_t schema_id = 0;
    // Both 0 if the rows get no labels, which are not among the `width` cells.
    size_t pid_column = 0;
    size_t tid_column = 0;
    std::vector<uint64_t> labels;
  };

  v1::Definitions& definitions();
  void MakeRoom(Table& table);
  void EncodeTable(Table& table);
  void StartSegment();
  static void AddLabelsField(Table& table);
  void LabelRows();
  void RemoveUnselectedRows();

  uint32_t source_;
  Publish publish_;
  Labeller labeller_;
  SegmentLimits limits_;
  size_t full_bytes_;

  std::vector<Table> tables_;
  std::vector<TableId> batch_tables_;
  std::vector<uint32_t> order_;
  const uint64_t* last_row_ = nullptr;
  size_t staged_bytes_ = 0;
  v1::Batch batch_;
  // The batch's definitions are many small objects, so they are built apart and freed together.
  google::protobuf::Arena arena_;
  v1::Definitions* definitions_ = nullptr;
  uint64_t watermark_ns_ = 0;

  uint64_t segment_ = 0;
  size_t segment_bytes_ = 0;
  uint64_t segment_start_ns_ = 0;
  uint32_t schemas_ = 0;
  StringMap<uint32_t> strings_;
  StringMap<uint32_t> modules_;
  absl::flat_hash_map<std::shared_ptr<const v1::TaskLabels>, uint32_t> labels_;
  StringMap<uint32_t> stacks_;
  std::string stack_key_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint32_t> frames_;
  absl::flat_hash_map<uint64_t, uint8_t> kernel_addresses_;
};

}  // namespace tracerd::inline stream
