// What can be told of a serialised message without parsing its definitions and columns.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lib/base/clock.h"

namespace tracerd::inline stream {

struct BatchOutline {
  uint32_t source = 0;
  bool starts_segment = false;
  bool has_definitions = false;
  bool has_notes = false;
  // It defines the schema of rows that no window leaves out.
  bool defines_late_names = false;
  uint64_t watermark_ns = 0;
  // Of its rows, its losses and its watermark.
  uint64_t first_ns = kNever;
  uint64_t last_ns = 0;
};

// Nothing unless the StreamMessage holds a batch.
std::optional<BatchOutline> OutlineBatch(std::string_view message);
// Quicker, since it reads no times: it fills in only the source and the watermark.
std::optional<BatchOutline> GlanceAtBatch(std::string_view message);

}  // namespace tracerd::inline stream
