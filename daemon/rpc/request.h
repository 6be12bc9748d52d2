// Parses a caller's request in bounded memory.
#pragma once

#include <google/protobuf/message.h>

#include <string_view>

#include "lib/base/status.h"

namespace tracerd::inline rpc {

// The limit applies both before and after decompression.
inline constexpr int kMaxRequestBytes = 1 << 20;

// `bytes` may be compressed, with gzip or deflate.
Status ParseRequest(std::string_view bytes, google::protobuf::Message& request);

}  // namespace tracerd::inline rpc
