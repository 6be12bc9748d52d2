#include "daemon/history/file_reader.h"

#include <algorithm>
#include <set>

#include "daemon/history/host_session.h"
#include "lib/stream/batch_outline.h"
#include "lib/stream/schema.h"

namespace tracerd::inline history {

std::unique_ptr<FileReader> FileReader::Open(StatusOr<std::unique_ptr<RecordingReader>> recording) {
  if (!recording.ok()) return nullptr;
  auto file = std::make_unique<FileReader>();
  file->recording_ = *std::move(recording);
  const auto record = file->recording_->Next().value_or(std::nullopt);
  const v1::StreamMessage* message = record ? file->parser_.Parse(record->message) : nullptr;
  if (message == nullptr) return nullptr;
  const v1::Header& header = message->header();
  const int sources = header.spec().sources_size();
  if (sources == 0 || header.grants_size() != sources ||
      (IsHostSession(header.spec()) && sources != kOomSource + 1) ||
      FindNumber(header.grants(0).properties(), kFormatProperty).value_or(0) > kHistoryFormat) {
    return nullptr;
  }
  file->decoder_.emplace(header);
  return file;
}

// The host's usage comes after the other sources' batches for the same time, which may be minutes.
bool FileReader::MarksHeldTime(uint32_t source) const {
  return source == kUsageSource || !IsHostSession(header().spec());
}

uint64_t FileReader::Read(const Request& request) {
  uint64_t reached_ns = header().start_ns();
  std::set<uint32_t> started;
  while (reached_ns - std::min(reached_ns, kMaxLatenessNs) < request.window.until_ns) {
    const auto record = recording_->Next();
    if (!record.ok()) return reached_ns;
    if (!record->has_value()) return recording_->warning().empty() ? kNever : reached_ns;
    const std::string_view bytes = (*record)->message;
    const std::optional<BatchOutline> glance = GlanceAtBatch(bytes);
    if (!glance) continue;
    if (glance->source == request.stop_at_source) break;
    if (request.wants(glance->source)) {
      StoredCode* code = glance->source == kSamplesSource ? request.samples_code : nullptr;
      const v1::StreamMessage* message = parser_.Parse(code ? code->Extract(bytes) : bytes);
      if (message == nullptr) return reached_ns;
      const v1::Batch& batch = message->batch();
      if (batch.source() != glance->source ||
          batch.starts_segment() != started.insert(batch.source()).second ||
          !decoder_->Decode(batch, request.window, request.take_rows).ok()) {
        return reached_ns;
      }
      if (request.take_batch) request.take_batch(batch);
    }
    if (MarksHeldTime(glance->source)) reached_ns = std::max(reached_ns, glance->watermark_ns);
  }
  return kNever;
}

}  // namespace tracerd::inline history
