// Small streams that between them hold every kind of source, row and message.
#pragma once

#include <vector>

#include "tracerd/v1/stream.pb.h"

namespace tracerd::fuzz {

using Stream = std::vector<v1::StreamMessage>;

// Every memory sample is in this range, and some are in its first half.
inline constexpr char kSeedRange[] = "0x7f0000000000+1M";
inline constexpr char kSeedHotRange[] = "0x7f0000000000+512K";

std::vector<Stream> SeedStreams();

}  // namespace tracerd::fuzz
