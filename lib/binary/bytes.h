// Bounded reads from little-endian bytes.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace tracerd::inline binary {

// 0 if the value is not all inside `bytes`.
template <typename Integer>
Integer LoadAt(std::string_view bytes, uint64_t offset) {
  Integer value{};
  if (offset <= bytes.size() && bytes.size() - offset >= sizeof(value)) {
    std::memcpy(&value, bytes.data() + offset, sizeof(value));
  }
  return value;
}

// The text from `offset` to the next NUL, or to the end.
inline std::string_view TextAt(std::string_view bytes, uint64_t offset) {
  if (offset >= bytes.size()) return {};
  bytes.remove_prefix(offset);
  return bytes.substr(0, bytes.find('\0'));
}

inline uint64_t RoundUp(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace tracerd::inline binary
