#include "lib/stream/recording_index.h"

#include <algorithm>
#include <iterator>
#include <ranges>

#include "lib/stream/batch_outline.h"

namespace tracerd::inline stream {

void IndexBuilder::StartPart(uint64_t offset) {
  v1::RecordingIndex::Part& part = *index_.add_parts();
  part.set_offset(offset);
  part.set_first_record(records_);
}

void IndexBuilder::Add(uint32_t stream, std::string_view message) {
  const uint64_t record = records_++;
  const std::optional<BatchOutline> batch = OutlineBatch(message);
  if (!batch) return index_.mutable_parts()->rbegin()->set_always_needed(true);

  Lane& lane = lanes_[{stream, batch->source}];
  if (batch->starts_segment || lane.segment == nullptr) {
    lane = {index_.add_segments()};
    lane.segment->set_stream(stream);
    lane.segment->set_source(batch->source);
    lane.segment->set_first_record(record);
  }
  lane.has_late_names |= batch->defines_late_names;
  const uint32_t part = index_.parts_size() - 1;
  auto& pieces = *lane.segment->mutable_pieces();
  if (pieces.empty() || pieces.rbegin()->part() != part) {
    pieces.Add()->set_part(part);
    pieces.rbegin()->set_first_ns(kNever);
  }
  v1::RecordingIndex::Piece& piece = *pieces.rbegin();
  piece.set_first_ns(std::min(piece.first_ns(), batch->first_ns));
  piece.set_last_ns(std::max(piece.last_ns(), batch->last_ns));
  if (batch->has_definitions || batch->starts_segment) piece.set_has_definitions(true);
  if (batch->has_notes || lane.has_late_names) piece.set_always_needed(true);
}

ReadingPlan::ReadingPlan(v1::RecordingIndex index, std::span<const TimeWindow> windows)
    : index_(std::move(index)) {
  for (const auto& part : index_.parts()) is_needed_.push_back(part.always_needed());
  for (const auto& segment : index_.segments()) {
    std::optional<size_t>& last_part =
        last_parts_[{segment.stream(), segment.source()}][segment.first_record()];
    if (segment.stream() >= windows.size()) continue;
    const TimeWindow window = windows[segment.stream()];
    for (const auto& piece : std::views::reverse(segment.pieces())) {
      const bool overlaps =
          piece.last_ns() >= window.since_ns && piece.first_ns() < window.until_ns;
      const bool defines = last_part && piece.has_definitions();
      if (piece.part() >= is_needed_.size() || !(overlaps || defines || piece.always_needed())) {
        continue;
      }
      is_needed_[piece.part()] = true;
      if (!last_part) last_part = piece.part();
    }
  }
}

std::optional<size_t> ReadingPlan::NextPart(size_t part) const {
  while (part < is_needed_.size() && !is_needed_[part]) ++part;
  return part < is_needed_.size() ? std::optional(part) : std::nullopt;
}

uint64_t ReadingPlan::EndOf(size_t part) const {
  return part + 1 < is_needed_.size() ? this->part(part + 1).first_record() : UINT64_MAX;
}

bool ReadingPlan::Needs(size_t part, uint64_t record, uint32_t stream,
                        std::string_view message) const {
  const std::optional<BatchOutline> batch = GlanceAtBatch(message);
  if (!batch) return true;
  const auto lane = last_parts_.find({stream, batch->source});
  if (lane == last_parts_.end()) return true;
  const auto after = lane->second.upper_bound(record);
  if (after == lane->second.begin()) return true;
  const std::optional<size_t>& last_part = std::prev(after)->second;
  return last_part && part <= *last_part;
}

}  // namespace tracerd::inline stream
