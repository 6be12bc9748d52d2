// Takes the rows and losses outside a window of time out of one stream's messages, so that a
// recording of them holds only that window. Definitions stay, since later rows may use them.
#pragma once

#include <map>

#include "lib/stream/decoded_batch.h"

namespace tracerd::inline stream {

class WindowCutter {
 public:
  // Give it every message after the header, once a StreamReader has accepted it.
  void Cut(TimeWindow window, v1::StreamMessage& message);

 private:
  void CutBatch(TimeWindow window, v1::Batch& batch);

  // For each source, and each schema of its segment: whether no window leaves its rows out.
  std::map<uint32_t, std::vector<bool>> is_timeless_;
  uint64_t removed_rows_ = 0;
  // By stage.
  std::map<std::string, uint64_t> removed_losses_;
};

}  // namespace tracerd::inline stream
