// The part of BatchBuilder that labels rows, and leaves out those of tasks that are not selected.
#include <algorithm>

#include "lib/stream/batch_builder.h"
#include "lib/stream/schema.h"

namespace tracerd::inline stream {
namespace {

constexpr uint64_t kLeftOut = UINT64_MAX;
// In one batch.
constexpr size_t kUsualProcesses = 31;

// 0, which is the time's, if there is none.
size_t ContextColumn(const v1::Schema& schema, std::string_view name) {
  for (int i = 0; i < schema.fields_size(); ++i) {
    if (schema.fields(i).context() && schema.fields(i).name() == name) return i;
  }
  return 0;
}

}  // namespace

void BatchBuilder::AddLabelsField(Table& table) {
  table.pid_column =
      std::max(ContextColumn(table.schema, "pid"), ContextColumn(table.schema, kProcessField));
  if (table.pid_column == 0) return;
  table.tid_column = ContextColumn(table.schema, "tid");
  AddField(table.schema, {kLabelsField, v1::Field::LABELS}, /*context=*/true);
}

uint32_t BatchBuilder::Labels(const std::shared_ptr<const v1::TaskLabels>& labels) {
  const auto [entry, is_new] = labels_.try_emplace(labels, labels_.size() + 1);
  if (is_new) *definitions().add_labels() = *labels;
  return entry->second;
}

void BatchBuilder::LabelRows() {
  struct Known {
    uint64_t since_ns = 0;
    uint64_t until_ns = 0;
    uint64_t id = 0;
  };
  absl::flat_hash_map<uint32_t, Known> by_process(kUsualProcesses);
  bool leaves_out = false;
  for (const TableId id : batch_tables_) {
    Table& table = tables_[id];
    if (table.pid_column == 0) continue;
    table.labels.resize(table.used / table.width);
    const uint64_t* row = table.cells.data();
    const size_t width = table.width, pid_column = table.pid_column;
    for (auto label = table.labels.begin(), end = table.labels.end(); label != end;) {
      // A thread whose process is not known may itself be one.
      const size_t column =
          row[pid_column] != 0 || table.tid_column == 0 ? pid_column : table.tid_column;
      const uint64_t pid = row[column];
      Known& known = by_process[pid];
      if (row[kTimeField] < known.since_ns || row[kTimeField] >= known.until_ns) {
        const LabelSpan span = labeller_(pid, row[kTimeField]);
        known = {span.since_ns, span.until_ns,
                 !span.is_selected ? kLeftOut
                 : span.labels     ? Labels(span.labels)
                                   : 0};
        leaves_out |= !span.is_selected;
      }
      // Most rows follow one of the same process.
      const auto [since_ns, until_ns, labels] = known;
      do {
        *label++ = labels;
        row += width;
      } while (label != end && pid != 0 && row[pid_column] == pid && row[kTimeField] >= since_ns &&
               row[kTimeField] < until_ns);
    }
  }
  if (leaves_out) RemoveUnselectedRows();
}

void BatchBuilder::RemoveUnselectedRows() {
  std::vector<size_t> read(batch_tables_.size());
  std::vector<size_t> kept(batch_tables_.size());
  size_t rows = 0;
  for (const uint32_t position : order_) {
    Table& table = tables_[batch_tables_[position]];
    const size_t from = read[position]++;
    if (table.pid_column != 0 && table.labels[from] == kLeftOut) continue;
    order_[rows++] = position;
    const size_t to = kept[position]++;
    if (to == from) continue;
    std::copy_n(&table.cells[from * table.width], table.width, &table.cells[to * table.width]);
    table.labels[to] = table.labels[from];
  }
  order_.resize(rows);
  for (size_t position = 0; position < kept.size(); ++position) {
    Table& table = tables_[batch_tables_[position]];
    table.used = kept[position] * table.width;
  }
}

}  // namespace tracerd::inline stream
