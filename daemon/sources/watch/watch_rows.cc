#include "daemon/sources/watch/watch_rows.h"

#include <algorithm>

#include "daemon/kernel/bpf/record_channel.h"
#include "lib/stream/schema.h"
#include "lib/stream/watch_views.h"

namespace tracerd::sources::watch {

void WatchRows::Write(std::string_view event, const record_head& head,
                      std::initializer_list<Cell> cells) {
  uint32_t present = 0;
  for (const Cell& cell : cells) present = present << 1 | cell.is_present;
  const auto [table, is_new] = tables_.try_emplace({event.data(), present});
  if (is_new) {
    v1::Schema schema = MakeTaskSchema(kWatchType, event, {});
    for (const Cell& cell : cells) {
      const bool is_number = std::holds_alternative<uint64_t>(cell.value);
      if (cell.is_present) {
        AddField(schema, {cell.field, is_number ? v1::Field::UNSIGNED : v1::Field::STRING});
      }
    }
    table->second = builder_.AddTable(std::move(schema));
  }
  uint64_t* slot = AddTaskRow(builder_, table->second, head) + kFirstOwnField;
  for (const Cell& cell : cells) {
    if (!cell.is_present) continue;
    const uint64_t* number = std::get_if<uint64_t>(&cell.value);
    *slot++ = number ? *number : builder_.String(std::get<std::string_view>(cell.value));
  }
}

void SetComm(record_task& task, std::string_view name) {
  std::ranges::fill(task.comm, '\0');
  name.copy(task.comm, sizeof(task.comm));
}

}  // namespace tracerd::sources::watch
