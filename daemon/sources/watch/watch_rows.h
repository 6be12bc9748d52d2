// Writes the rows of lib/stream/watch_views.h.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <initializer_list>
#include <string_view>
#include <variant>

#include "bpf/record_channel.h"
#include "lib/stream/batch_builder.h"

namespace tracerd::sources::watch {

struct Cell {
  std::string_view field;
  std::variant<uint64_t, std::string_view> value;
  // Otherwise the row has no such field.
  bool is_present = true;
};

class WatchRows {
 public:
  explicit WatchRows(BatchBuilder& builder) : builder_(builder) {}

  // `event` is a constant, and always comes with the same list of fields.
  void Write(std::string_view event, const record_head& head, std::initializer_list<Cell> cells);

 private:
  BatchBuilder& builder_;
  // By event, and by a bit for each cell that is present.
  absl::flat_hash_map<std::pair<const void*, uint32_t>, BatchBuilder::TableId> tables_;
};

// Puts a name in place of the task's own.
void SetComm(record_task& task, std::string_view name);

}  // namespace tracerd::sources::watch
