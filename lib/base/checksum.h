#pragma once

#include <zlib.h>

#include <cstdint>
#include <string_view>

namespace tracerd::inline base {

// CRC-32, going on from `seed`.
inline uint32_t Checksum(std::string_view bytes, uint32_t seed = 0) {
  // zlib takes a null pointer as a question for its own seed.
  if (bytes.empty()) return seed;
  return crc32_z(seed, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace tracerd::inline base
