// A StreamMessage that only borrows its batch, since a copy would allocate every string again.
#pragma once

#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline stream {

class LentBatch {
 public:
  explicit LentBatch(const v1::Batch& batch) {
    message_.unsafe_arena_set_allocated_batch(const_cast<v1::Batch*>(&batch));
  }
  LentBatch(const LentBatch&) = delete;
  LentBatch& operator=(const LentBatch&) = delete;
  ~LentBatch() { message_.unsafe_arena_release_batch(); }

  const v1::StreamMessage& message() const { return message_; }

 private:
  v1::StreamMessage message_;
};

}  // namespace tracerd::inline stream
