// One batch with its columns unpacked, and how much of it has been passed on.
#pragma once

#include <memory>
#include <vector>

#include "lib/base/clock.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline stream {

// A range of time, in the clock of the batch's own host.
struct TimeWindow {
  uint64_t since_ns = 0;
  uint64_t until_ns = kNever;

  bool Holds(uint64_t time_ns) const { return time_ns >= since_ns && time_ns < until_ns; }
};

class DecodedBatch {
 public:
  // Can be called again once done, to reuse the memory.
  Status Decode(const v1::Batch& batch, std::shared_ptr<const Segment> segment, TimeWindow window);

  bool done() const { return next_row_ == rows_ && next_loss_ == losses_.size(); }
  // The time of the next row or loss.
  uint64_t next_time_ns() const;
  size_t cells() const { return used_cells_; }

  // Delivers rows and losses in time order up to `limit_ns`, and always at least one.
  void DeliverUntil(uint64_t limit_ns, Consumer& consumer);
  // Delivers everything, a table at a time.
  void DeliverAll(Consumer& consumer);

 private:
  struct Table {
    const RowSchema* schema;
    size_t first_cell;
    size_t rows;
    size_t next = 0;
  };

  Status DecodeOrder(const v1::Batch& batch);
  const uint64_t* Times(const Table& table) const {
    return cells_.data() + table.first_cell + table.rows;
  }
  uint64_t NextRowTimeNs() const;
  void Deliver(Table& table, size_t count, Consumer& consumer);
  void DeliverLoss(Consumer& consumer);

  std::shared_ptr<const Segment> segment_;
  TimeWindow window_;
  std::vector<uint64_t> cells_;
  size_t used_cells_ = 0;
  std::vector<Table> tables_;
  std::vector<uint32_t> order_;
  size_t rows_ = 0;
  size_t next_row_ = 0;
  std::vector<v1::Loss> losses_;
  size_t next_loss_ = 0;
};

}  // namespace tracerd::inline stream
