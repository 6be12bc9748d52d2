#include "lib/stream/decoded_batch.h"

#include <algorithm>

#include "lib/stream/late_names.h"

namespace tracerd::inline stream {
namespace {

// A constant column takes a few bytes however many rows it claims, so a small message could
// otherwise ask for any amount of memory.
constexpr size_t kMaxCells = size_t{16} << 20;

void Unpack(const v1::Column& column, size_t rows, uint64_t* values) {
  uint64_t value = 0;
  const uint64_t* end = values + rows;
  for (const int64_t delta : column.deltas()) *values++ = value += static_cast<uint64_t>(delta);
  std::fill_n(values, end - values, value);
}

}  // namespace

Status DecodedBatch::Decode(const v1::Batch& batch, std::shared_ptr<const Segment> segment,
                            TimeWindow window) {
  segment_ = std::move(segment);
  window_ = window;
  tables_.clear();
  used_cells_ = rows_ = next_row_ = next_loss_ = 0;
  for (const v1::Table& table : batch.tables()) {
    const RowSchema* schema = segment_->schema(table.schema());
    if (schema == nullptr) return Corrupt("a table uses an undefined schema");
    if (table.columns_size() != schema->proto().fields_size()) {
      return Corrupt("a table's columns do not match its schema");
    }
    const size_t rows = table.rows();
    tables_.push_back({.schema = schema, .first_cell = used_cells_, .rows = rows});
    rows_ += rows;
    // Before the first column comes one of zeros, for kNoField.
    used_cells_ += rows * (table.columns_size() + 1);
    if (used_cells_ > kMaxCells) return Corrupt("a batch is too large");
    if (cells_.size() < used_cells_) cells_.resize(used_cells_);
    uint64_t* values = cells_.data() + tables_.back().first_cell;
    std::fill_n(values, rows, 0);
    for (const v1::Column& column : table.columns()) {
      if (std::cmp_greater(column.deltas_size(), rows)) return Corrupt("a column is too long");
      Unpack(column, rows, values += rows);
    }
  }
  losses_.assign(batch.losses().begin(), batch.losses().end());
  std::stable_sort(losses_.begin(), losses_.end(),
                   [](const v1::Loss& a, const v1::Loss& b) { return a.time_ns() < b.time_ns(); });
  return DecodeOrder(batch);
}

Status DecodedBatch::DecodeOrder(const v1::Batch& batch) {
  order_.assign(batch.order().begin(), batch.order().end());
  if (order_.empty()) {
    for (size_t i = 0; i < tables_.size(); ++i) order_.insert(order_.end(), tables_[i].rows, i);
    return OkStatus();
  }
  for (const uint32_t index : order_) {
    if (index >= tables_.size()) return Corrupt("the order of rows names a missing table");
    ++tables_[index].next;
  }
  for (Table& table : tables_) {
    if (std::exchange(table.next, 0) != table.rows) return Corrupt("the order omits rows");
  }
  return OkStatus();
}

uint64_t DecodedBatch::NextRowTimeNs() const {
  if (next_row_ == rows_) return kNever;
  const Table& table = tables_[order_[next_row_]];
  return Times(table)[table.next];
}

uint64_t DecodedBatch::next_time_ns() const {
  return std::min(NextRowTimeNs(),
                  next_loss_ < losses_.size() ? losses_[next_loss_].time_ns() : kNever);
}

void DecodedBatch::Deliver(Table& table, size_t count, Consumer& consumer) {
  Rows rows{*segment_,  *table.schema, cells_.data() + table.first_cell,
            table.rows, table.next,    table.next + count};
  table.next += count;
  next_row_ += count;
  if ((window_.since_ns == 0 && window_.until_ns == kNever) ||
      table.schema->type() == kLateNameType) {
    if (count > 0) consumer.OnRows(rows);
    return;
  }
  const uint64_t* times = Times(table);
  for (size_t row = rows.begin; row < table.next;) {
    while (row < table.next && !window_.Holds(times[row])) ++row;
    rows.begin = row;
    while (row < table.next && window_.Holds(times[row])) ++row;
    rows.end = row;
    if (rows.end > rows.begin) consumer.OnRows(rows);
  }
}

void DecodedBatch::DeliverLoss(Consumer& consumer) {
  const v1::Loss& loss = losses_[next_loss_++];
  if (window_.Holds(loss.time_ns())) consumer.OnLoss(segment_->stream(), loss);
}

void DecodedBatch::DeliverUntil(uint64_t limit_ns, Consumer& consumer) {
  do {
    const bool has_loss = next_loss_ < losses_.size();
    if (has_loss && losses_[next_loss_].time_ns() <= NextRowTimeNs()) {
      DeliverLoss(consumer);
      continue;
    }
    const uint64_t last_ns =
        has_loss ? std::min(limit_ns, losses_[next_loss_].time_ns() - 1) : limit_ns;
    const uint32_t index = order_[next_row_];
    Table& table = tables_[index];
    const uint64_t* times = Times(table) + table.next;
    size_t count = 1;
    while (next_row_ + count < rows_ && order_[next_row_ + count] == index &&
           times[count] <= last_ns) {
      ++count;
    }
    Deliver(table, count, consumer);
  } while (!done() && next_time_ns() <= limit_ns);
}

void DecodedBatch::DeliverAll(Consumer& consumer) {
  for (Table& table : tables_) Deliver(table, table.rows, consumer);
  while (next_loss_ < losses_.size()) DeliverLoss(consumer);
}

}  // namespace tracerd::inline stream
