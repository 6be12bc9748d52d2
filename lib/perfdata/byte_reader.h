// Takes little-endian values from the front of some bytes. Past their end it gives zeros and empty
// text, and remembers that it did.
#pragma once

#include <utility>

#include "lib/binary/bytes.h"

namespace tracerd::inline perfdata {

// A build id's field has this size, however long the id is.
inline constexpr size_t kBuildIdRoom = 20;

class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view Bytes(uint64_t size) {
    if (size > rest_.size()) {
      overran_ = true;
      return rest_ = {};
    }
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }
  uint32_t U32() { return LoadAt<uint32_t>(Bytes(4), 0); }
  uint64_t U64() { return LoadAt<uint64_t>(Bytes(8), 0); }
  // Up to a NUL, which is taken too.
  std::string_view Text() { return TextAt(Bytes(TextAt(rest_, 0).size() + 1), 0); }
  // A 32-bit size, then text that is padded to it with NULs.
  std::string_view SizedText() { return TextAt(Bytes(U32()), 0); }

  std::string_view rest() const { return rest_; }
  bool overran() const { return overran_; }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

}  // namespace tracerd::inline perfdata
