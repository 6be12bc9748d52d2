// A recording of version 1, which has no index, with zstd's blocks stored and not compressed. That
// is quick to write, and lets a mutation of the file reach its records.
#pragma once

#include <zlib.h>

#include <string>
#include <vector>

#include "lib/stream/recording.h"
#include "tests/fuzz/input.h"

namespace tracerd::fuzz {

struct StoredMessage {
  uint32_t stream;
  // Shorter than a block of 128 KiB.
  std::string bytes;
};

inline std::string StoredRecording(RecordingShape shape,
                                   const std::vector<StoredMessage>& messages) {
  const auto block = [](const std::string& content, bool last) {
    return BytesOf<uint32_t>(content.size() << 3 | last).substr(0, 3) + content;
  };
  std::string file =
      "\x89TRACER\n" + BytesOf(uint32_t{1}) + Packed<uint16_t>({shape.streams, shape.many_hosts});
  // zstd's magic number, no options, and a window of one block.
  file += Packed<uint8_t>({0x28, 0xb5, 0x2f, 0xfd, 0, 7 << 3});
  for (const auto& [stream, bytes] : messages) {
    const uint32_t size = bytes.size();
    const uint32_t checksum = crc32(stream, reinterpret_cast<const Bytef*>(bytes.data()), size);
    file += block(Packed({size, stream, checksum}) + bytes, false);
  }
  return file + block("", true);
}

}  // namespace tracerd::fuzz
