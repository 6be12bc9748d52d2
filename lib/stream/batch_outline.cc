#include "lib/stream/batch_outline.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <utility>

#include "lib/stream/late_names.h"
#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline stream {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

CodedInputStream InputOf(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

// Calls `take(field, number, bytes)` for each field, up to any damage.
template <typename Take>
void ForEachField(std::string_view message, Take take) {
  CodedInputStream in = InputOf(message);
  while (const uint32_t tag = in.ReadTag()) {
    const int field = WireFormatLite::GetTagFieldNumber(tag);
    const WireFormatLite::WireType type = WireFormatLite::GetTagWireType(tag);
    uint64_t number = 0;
    if (type == WireFormatLite::WIRETYPE_VARINT) {
      if (!in.ReadVarint64(&number)) return;
      take(field, number, std::string_view());
    } else if (type == WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!in.ReadVarint64(&number) || number > message.size() - in.CurrentPosition()) return;
      take(field, 0, message.substr(in.CurrentPosition(), number));
      in.Skip(static_cast<int>(number));
    } else if (!WireFormatLite::SkipField(&in, tag)) {
      return;
    }
  }
}

template <typename Take>
void ForEachOf(std::string_view message, int wanted, Take take) {
  ForEachField(message, [&](int field, uint64_t number, std::string_view bytes) {
    if (field == wanted) take(number, bytes);
  });
}

void Include(uint64_t time_ns, BatchOutline& outline) {
  outline.first_ns = std::min(outline.first_ns, time_ns);
  outline.last_ns = std::max(outline.last_ns, time_ns);
}

// Returns the last time. It runs for every recorded row, and CodedInputStream makes a call for each
// number of two bytes or more.
uint64_t IncludeTimes(std::string_view deltas, uint64_t time_ns, BatchOutline& outline) {
  BatchOutline times = outline;
  uint64_t delta = 0;
  unsigned shift = 0;
  for (const char byte : deltas) {
    if (shift >= 64) break;
    delta |= static_cast<uint64_t>(byte & 0x7f) << shift;
    shift += 7;
    if ((byte & 0x80) != 0) continue;
    Include(time_ns += WireFormatLite::ZigZagDecode64(delta), times);
    delta = shift = 0;
  }
  outline = times;
  return time_ns;
}

void IncludeRows(std::string_view table, BatchOutline& outline) {
  bool is_time = true;
  ForEachOf(table, v1::Table::kColumnsFieldNumber, [&](uint64_t, std::string_view column) {
    if (!std::exchange(is_time, false)) return;
    uint64_t time_ns = 0;
    ForEachOf(column, v1::Column::kDeltasFieldNumber, [&](uint64_t, std::string_view deltas) {
      time_ns = IncludeTimes(deltas, time_ns, outline);
    });
  });
}

void IncludeDefinitions(std::string_view definitions, BatchOutline& outline) {
  outline.has_definitions = true;
  ForEachOf(definitions, v1::Definitions::kSchemasFieldNumber, [&](uint64_t, auto schema) {
    ForEachOf(schema, v1::Schema::kTypeFieldNumber, [&](uint64_t, std::string_view type) {
      outline.defines_late_names |= type == kLateNameType;
    });
  });
}

std::optional<BatchOutline> Outline(std::string_view message, bool in_full) {
  std::optional<BatchOutline> outline;
  const auto take = [&](int field, uint64_t number, std::string_view bytes) {
    if (field == v1::Batch::kSourceFieldNumber) outline->source = static_cast<uint32_t>(number);
    if (field == v1::Batch::kWatermarkNsFieldNumber) outline->watermark_ns = number;
    if (!in_full) return;
    if (field == v1::Batch::kWatermarkNsFieldNumber) Include(number, *outline);
    if (field == v1::Batch::kStartsSegmentFieldNumber) outline->starts_segment = number != 0;
    if (field == v1::Batch::kNotesFieldNumber) outline->has_notes = true;
    if (field == v1::Batch::kDefinitionsFieldNumber) IncludeDefinitions(bytes, *outline);
    if (field == v1::Batch::kTablesFieldNumber) IncludeRows(bytes, *outline);
    if (field != v1::Batch::kLossesFieldNumber) return;
    uint64_t loss_ns = 0;
    ForEachOf(bytes, v1::Loss::kTimeNsFieldNumber, [&](uint64_t ns, auto) { loss_ns = ns; });
    Include(loss_ns, *outline);
  };
  ForEachOf(message, v1::StreamMessage::kBatchFieldNumber, [&](uint64_t, std::string_view batch) {
    if (!outline) outline.emplace();
    ForEachField(batch, take);
  });
  return outline;
}

}  // namespace

std::optional<BatchOutline> OutlineBatch(std::string_view message) {
  return Outline(message, /*in_full=*/true);
}

std::optional<BatchOutline> GlanceAtBatch(std::string_view message) {
  return Outline(message, /*in_full=*/false);
}

}  // namespace tracerd::inline stream
