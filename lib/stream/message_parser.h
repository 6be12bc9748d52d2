// Parses one message after another, without an allocation for each frame and stack in them.
#pragma once

#include <google/protobuf/arena.h>

#include <memory>
#include <string_view>

#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline stream {

class MessageParser {
 public:
  // Valid until the next call. Null if `bytes` are not a message.
  v1::StreamMessage* Parse(std::string_view bytes) {
    arena_.Reset();
    auto* message = google::protobuf::Arena::CreateMessage<v1::StreamMessage>(&arena_);
    const bool parsed = message->ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
    return parsed ? message : nullptr;
  }

 private:
  // Room for a usual batch. Only what has been used of it is resident.
  static constexpr size_t kKeptBytes = size_t{1} << 20;

  const std::unique_ptr<char[]> kept_ = std::make_unique_for_overwrite<char[]>(kKeptBytes);
  google::protobuf::Arena arena_{kept_.get(), kKeptBytes};
};

}  // namespace tracerd::inline stream
