#include "lib/stream/window_cutter.h"

#include "lib/stream/late_names.h"

namespace tracerd::inline stream {
namespace {

uint64_t DeltaAt(const v1::Column& column, size_t row) {
  return std::cmp_less(row, column.deltas_size()) ? column.deltas(static_cast<int>(row)) : 0;
}

std::vector<bool> RowsWithin(TimeWindow window, const v1::Table& table) {
  std::vector<bool> within(table.rows());
  uint64_t time_ns = 0;
  for (size_t row = 0; row < within.size(); ++row) {
    within[row] = window.Holds(time_ns += DeltaAt(table.columns(0), row));
  }
  return within;
}

void KeepRows(const std::vector<bool>& kept, v1::Table& table) {
  for (v1::Column& column : *table.mutable_columns()) {
    v1::Column rest;
    uint64_t delta = 0;
    for (size_t row = 0; row < kept.size(); ++row) {
      delta += DeltaAt(column, row);
      if (kept[row]) rest.add_deltas(static_cast<int64_t>(std::exchange(delta, 0)));
    }
    column = std::move(rest);
  }
  table.set_rows(std::ranges::count(kept, true));
}

uint64_t Less(uint64_t amount, uint64_t part) { return amount - std::min(amount, part); }

}  // namespace

void WindowCutter::CutBatch(TimeWindow window, v1::Batch& batch) {
  std::vector<bool>& is_timeless = is_timeless_[batch.source()];
  if (batch.starts_segment()) is_timeless.clear();
  for (const v1::Schema& schema : batch.definitions().schemas()) {
    is_timeless.push_back(schema.type() == kLateNameType);
  }
  std::vector<std::vector<bool>> kept;
  for (v1::Table& table : *batch.mutable_tables()) {
    const bool keeps_all =
        table.schema() - 1 < is_timeless.size() && is_timeless[table.schema() - 1];
    kept.push_back(RowsWithin(keeps_all ? TimeWindow() : window, table));
    KeepRows(kept.back(), table);
    removed_rows_ += kept.back().size() - table.rows();
  }
  std::vector<size_t> next_row(kept.size());
  for (const uint32_t table : std::exchange(*batch.mutable_order(), {})) {
    if (kept[table][next_row[table]++]) batch.add_order(table);
  }
  for (v1::Loss& loss : std::exchange(*batch.mutable_losses(), {})) {
    if (window.Holds(loss.time_ns())) {
      *batch.add_losses() = std::move(loss);
    } else {
      removed_losses_[loss.stage()] += loss.count();
    }
  }
}

void WindowCutter::Cut(TimeWindow window, v1::StreamMessage& message) {
  if (message.has_batch()) CutBatch(window, *message.mutable_batch());
  if (!message.has_summary()) return;
  v1::Summary& summary = *message.mutable_summary();
  summary.set_delivered(Less(summary.delivered(), removed_rows_));
  for (v1::Loss& loss : std::exchange(*summary.mutable_losses(), {})) {
    if (loss.has_count()) {
      summary.set_lost(Less(summary.lost(), removed_losses_[loss.stage()]));
      loss.set_count(Less(loss.count(), removed_losses_[loss.stage()]));
    }
    if (!loss.has_count() || loss.count() != 0) *summary.add_losses() = std::move(loss);
  }
}

}  // namespace tracerd::inline stream
