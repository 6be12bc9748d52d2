// Fast writers of numbers and short texts, for the inner loop of text output. They write past their
// result: up to kSpareBytes for a number, and a ShortText's whole capacity.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace tracerd::inline tracefmt {

inline constexpr size_t kSpareBytes = 32;

// Each number below 1,000 as three digits. A table of four would not fit the first-level cache.
inline constexpr auto kThreeDigits = [] {
  std::array<uint32_t, 1000> table{};
  for (uint32_t i = 0; i < table.size(); ++i) {
    table[i] = 0x303030 | i / 100 | (i / 10 % 10) << 8 | (i % 10) << 16;
  }
  return table;
}();

inline char* WriteWord(char* out, uint64_t characters, unsigned count) {
  static_assert(std::endian::native == std::endian::little);
  std::memcpy(out, &characters, sizeof characters);
  return out + count;
}

// `value` is below 1,000,000.
inline uint64_t SixDigits(uint32_t value) {
  return kThreeDigits[value / 1000] | uint64_t{kThreeDigits[value % 1000]} << 24;
}

inline char* WriteShortDecimal(char* out, uint32_t value) {
  const uint64_t digits = SixDigits(value);
  const unsigned zeros = std::countr_zero((digits & 0x0f0f0f0f0f) | uint64_t{1} << 40) / 8;
  return WriteWord(out, digits >> 8 * zeros, 6 - zeros);
}

[[gnu::noinline]] inline char* WriteLongDecimal(char* out, uint64_t value) {
  const uint64_t high = value / 1'000'000;
  out = high < 1'000'000 ? WriteShortDecimal(out, high) : WriteLongDecimal(out, high);
  return WriteWord(out, SixDigits(value % 1'000'000), 6);
}

inline char* WriteDecimal(char* out, uint64_t value) {
  return value < 1'000'000 ? WriteShortDecimal(out, value) : WriteLongDecimal(out, value);
}

inline char* WriteSignedDecimal(char* out, uint64_t value) {
  if (static_cast<int64_t>(value) < 0) [[unlikely]] {
    *out++ = '-';
    value = -value;
  }
  return WriteDecimal(out, value);
}

inline uint64_t EightHexDigits(uint32_t value) {
  uint64_t nibbles = value;
  nibbles = (nibbles | nibbles << 16) & 0x0000ffff0000ffff;
  nibbles = (nibbles | nibbles << 8) & 0x00ff00ff00ff00ff;
  nibbles = __builtin_bswap64((nibbles | nibbles << 4) & 0x0f0f0f0f0f0f0f0f);
  const uint64_t is_letter = (nibbles + 0x0606060606060606) >> 4 & 0x0101010101010101;
  return nibbles + 0x3030303030303030 + is_letter * ('a' - '0' - 10);
}

inline char* WriteSixteenHexDigits(char* out, uint64_t value) {
  return WriteWord(WriteWord(out, EightHexDigits(value >> 32), 8), EightHexDigits(value), 8);
}

inline char* WriteHex(char* out, uint64_t value) {
  const unsigned count = (std::bit_width(value | 1) + 3) / 4;
  if (count <= 8) return WriteWord(out, EightHexDigits(value << (32 - 4 * count)), count);
  WriteSixteenHexDigits(out, value << (64 - 4 * count));
  return out + count;
}

// A string of at most kCapacity bytes, and usually at most kUsual, that is copied in fixed-size
// blocks for speed.
template <size_t kCapacity, size_t kUsual = kCapacity>
struct ShortText {
  static constexpr size_t capacity = kCapacity;

  void Set(const char* text, size_t length) { std::memcpy(bytes, text, size = length); }
  char* Write(char* out) const {
    const size_t length = size;
    std::memcpy(out, bytes, kUsual);
    if (kCapacity > kUsual && length > kUsual) {
      std::memcpy(out + kUsual, bytes + kUsual, kCapacity - kUsual);
    }
    return out + length;
  }

  uint32_t size = 0;
  char bytes[kCapacity] = {};
};

}  // namespace tracerd::inline tracefmt
