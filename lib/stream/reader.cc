#include "lib/stream/reader.h"

#include <deque>
#include <optional>

#include "lib/stream/decoded_batch.h"

namespace tracerd::inline stream {
namespace {

// Past this, rows are passed on without waiting for a source or host that lags.
constexpr size_t kMaxHeldCells = size_t{8} << 20;
constexpr int kMaxSources = 1024;

uint64_t Shift(uint64_t time_ns, int64_t by_ns) {
  if (time_ns == 0 || time_ns == kNever) return time_ns;
  const __int128 shifted = static_cast<__int128>(time_ns) + by_ns;
  return static_cast<uint64_t>(std::clamp<__int128>(shifted, 0, kNever));
}

// One source of one stream.
struct Lane {
  std::shared_ptr<Segment> segment;
  std::deque<std::unique_ptr<DecodedBatch>> held;
  uint64_t watermark_ns = 0;
};

struct Stream {
  StreamInfo info;
  bool started = false;
  bool ended = false;
  // Add it to this host's times to get the first stream's.
  int64_t offset_ns = 0;
  std::deque<Lane> lanes;
  // The summary is held until all earlier rows have been delivered.
  std::optional<v1::Summary> summary;

  // The earliest time that `lane` may still deliver.
  uint64_t Horizon(const Lane& lane) const {
    if (!lane.held.empty()) return Shift(lane.held.front()->next_time_ns(), offset_ns);
    return ended ? kNever : Shift(lane.watermark_ns, offset_ns);
  }
};

}  // namespace

class StreamReader::Merger {
 public:
  Merger(Consumer& consumer, size_t streams, bool label_hosts)
      : consumer_(consumer), streams_(streams), label_hosts_(label_hosts) {}

  void SetWindow(TimeWindow window) { window_ = window; }

  Status Add(size_t index, const v1::StreamMessage& message) {
    if (index >= streams_.size()) return Corrupt("a message belongs to no stream");
    Stream& stream = streams_[index];
    if (stream.ended) return Corrupt("a message follows the summary");
    if (message.has_header() == stream.started) return Corrupt("the header is not first, and once");
    switch (message.content_case()) {
      case v1::StreamMessage::kHeader:
        RETURN_IF_ERROR(Start(index, message.header()));
        break;
      case v1::StreamMessage::kBatch:
        RETURN_IF_ERROR(AddBatch(stream, message.batch()));
        break;
      case v1::StreamMessage::kGap:
        consumer_.OnLoss(stream.info, message.gap());
        break;
      case v1::StreamMessage::kCleared:
        Advance(/*wait=*/false);
        consumer_.OnCleared(stream.info);
        break;
      case v1::StreamMessage::kArchived:
        consumer_.OnArchived(message.archived());
        break;
      case v1::StreamMessage::kSummary:
        stream.summary = message.summary();
        stream.ended = true;
        break;
      case v1::StreamMessage::CONTENT_NOT_SET:
        break;  // A kind of message from a later release.
    }
    Advance();
    return OkStatus();
  }

  void Abandon(size_t index) {
    streams_[index].ended = true;
    // Skip Advance while the next stream has not started: nothing can be delivered, and a file may
    // declare thousands of streams that never start.
    const Stream* next = index + 1 < streams_.size() ? &streams_[index + 1] : nullptr;
    if (next == nullptr || next->started || next->ended) Advance();
  }

  Status Finish() {
    for (Stream& stream : streams_) stream.ended = true;
    Advance();
    return consumer_.Finish();
  }

 private:
  Status Start(size_t index, const v1::Header& header) {
    if (header.spec().sources_size() > kMaxSources) return Corrupt("too many sources");
    Stream& stream = streams_[index];
    stream.info = {.index = index, .header = header};
    if (label_hosts_) stream.info.host = header.host().name();
    stream.started = true;
    stream.lanes.resize(header.spec().sources_size());
    if (!first_wall_offset_ns_) first_wall_offset_ns_ = header.wall_offset_ns();
    if (label_hosts_ && __builtin_sub_overflow(header.wall_offset_ns(), *first_wall_offset_ns_,
                                               &stream.offset_ns)) {
      return Corrupt("a host's clock is out of range");
    }
    stream.offset_ns = std::max(stream.offset_ns, -INT64_MAX);
    consumer_.OnHeader(stream.info);
    return OkStatus();
  }

  Status AddBatch(Stream& stream, const v1::Batch& batch) {
    if (batch.source() >= stream.lanes.size()) return Corrupt("a batch belongs to no source");
    Lane& lane = stream.lanes[batch.source()];
    if (batch.starts_segment())
      lane.segment = std::make_shared<Segment>(stream.info, batch.source());
    if (!lane.segment) return Corrupt("a batch comes before its segment");
    RETURN_IF_ERROR(lane.segment->Define(batch.definitions()));
    for (const v1::Note& note : batch.notes()) consumer_.OnNote(stream.info, note);
    if (batch.late_rows() > 0 && consumer_.wants_order()) NoteLateRows(stream, batch);

    if (!spare_) spare_ = std::make_unique<DecodedBatch>();
    const TimeWindow window{Shift(window_.since_ns, -stream.offset_ns),
                            Shift(window_.until_ns, -stream.offset_ns)};
    RETURN_IF_ERROR(spare_->Decode(batch, lane.segment, window));
    if (!consumer_.wants_order()) spare_->DeliverAll(consumer_);
    if (!spare_->done()) {
      held_cells_ += spare_->cells() + 1;
      lane.held.push_back(std::move(spare_));
    }
    lane.watermark_ns = std::max(lane.watermark_ns, batch.watermark_ns());
    return OkStatus();
  }

  void NoteLateRows(const Stream& stream, const v1::Batch& batch) {
    v1::Note note;
    note.set_time_ns(batch.watermark_ns());
    note.set_code("late_rows");
    note.set_text(fmt::format("{} row{} came too late to be in time order", batch.late_rows(),
                              batch.late_rows() == 1 ? "" : "s"));
    consumer_.OnNote(stream.info, note);
  }

  // The earliest time that any lane but `except` may still pass on.
  uint64_t HorizonWithout(const Lane* except, bool wait) const {
    uint64_t horizon_ns = kNever;
    for (const Stream& stream : streams_) {
      if (wait && !stream.started && !stream.ended) return 0;
      for (const Lane& lane : stream.lanes) {
        if (&lane != except && (wait || !lane.held.empty())) {
          horizon_ns = std::min(horizon_ns, stream.Horizon(lane));
        }
      }
    }
    return horizon_ns;
  }

  // Passes on the earliest held rows, unless another lane may yet have earlier ones.
  bool DeliverEarliest(bool wait) {
    Stream* stream = nullptr;
    Lane* lane = nullptr;
    for (Stream& candidate : streams_) {
      for (Lane& other : candidate.lanes) {
        if (!other.held.empty() && (!lane || candidate.Horizon(other) < stream->Horizon(*lane))) {
          stream = &candidate;
          lane = &other;
        }
      }
    }
    if (lane == nullptr) return false;
    const uint64_t limit_ns = HorizonWithout(lane, wait && held_cells_ < kMaxHeldCells);
    if (stream->Horizon(*lane) > limit_ns) return false;
    DecodedBatch& batch = *lane->held.front();
    batch.DeliverUntil(Shift(limit_ns, -stream->offset_ns), consumer_);
    if (batch.done()) {
      held_cells_ -= batch.cells() + 1;
      spare_ = std::move(lane->held.front());
      lane->held.pop_front();
    }
    return true;
  }

  void Advance(bool wait = true) {
    while (held_cells_ > 0 && DeliverEarliest(wait)) {
    }
    const uint64_t horizon_ns = HorizonWithout(nullptr, /*wait=*/true);
    if (horizon_ns > watermark_ns_ && horizon_ns != kNever) {
      consumer_.OnWatermark(watermark_ns_ = horizon_ns);
    }
    for (Stream& stream : streams_) {
      if (stream.summary && std::all_of(stream.lanes.begin(), stream.lanes.end(),
                                        [](const Lane& lane) { return lane.held.empty(); })) {
        consumer_.OnSummary(stream.info, *stream.summary);
        stream.summary.reset();
      }
    }
  }

  Consumer& consumer_;
  std::deque<Stream> streams_;
  bool label_hosts_;
  TimeWindow window_;
  std::optional<int64_t> first_wall_offset_ns_;
  std::unique_ptr<DecodedBatch> spare_;
  size_t held_cells_ = 0;
  uint64_t watermark_ns_ = 0;
};

StreamReader::StreamReader(Consumer& consumer, size_t streams, bool label_hosts)
    : merger_(std::make_unique<Merger>(consumer, streams, label_hosts)) {}
StreamReader::~StreamReader() = default;

void StreamReader::SetWindow(uint64_t since_ns, uint64_t until_ns) {
  merger_->SetWindow({since_ns, until_ns});
}
Status StreamReader::Add(size_t stream, const v1::StreamMessage& message) {
  return merger_->Add(stream, message);
}
void StreamReader::Abandon(size_t stream) { merger_->Abandon(stream); }
Status StreamReader::Finish() { return merger_->Finish(); }

}  // namespace tracerd::inline stream
