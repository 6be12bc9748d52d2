// Turns one stream's batches into rows at once. A StreamReader would hold them back to merge its
// sources, and cannot leave a source out.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "lib/stream/decoded_batch.h"

namespace tracerd::inline history {

class BatchDecoder : private Consumer {
 public:
  using TakeRows = std::function<void(const Rows&)>;

  explicit BatchDecoder(const v1::Header& header)
      : stream_{.header = header}, segments_(header.spec().sources_size()) {}

  const v1::Header& header() const { return stream_.header; }

  // In time order.
  Status Decode(const v1::Batch& batch, TimeWindow window, TakeRows take) {
    if (batch.source() >= segments_.size()) return Corrupt("a batch belongs to no source");
    std::shared_ptr<Segment>& segment = segments_[batch.source()];
    if (batch.starts_segment()) segment = std::make_shared<Segment>(stream_, batch.source());
    if (!segment) return Corrupt("a batch comes before its segment");
    RETURN_IF_ERROR(segment->Define(batch.definitions()));
    RETURN_IF_ERROR(decoded_.Decode(batch, segment, window));
    take_ = std::move(take);
    if (batch.order().empty()) decoded_.DeliverAll(*this);
    if (!decoded_.done()) decoded_.DeliverUntil(kNever, *this);
    return OkStatus();
  }

 private:
  void OnRows(const Rows& rows) override { take_(rows); }

  const StreamInfo stream_;
  std::vector<std::shared_ptr<Segment>> segments_;
  DecodedBatch decoded_;
  TakeRows take_;
};

}  // namespace tracerd::inline history
