#include "lib/runtimes/python/line_table.h"

#include <algorithm>

namespace tracerd::inline runtimes::python {
namespace {

class Ranges {
 public:
  void Add(uint32_t length, uint32_t line) {
    if (length == 0) return;
    end_ = std::min<uint64_t>(end_ + length, UINT32_MAX);
    if (!words_.empty() && static_cast<uint32_t>(words_.back()) == line) words_.pop_back();
    words_.push_back(end_ << 32 | line);
  }
  std::vector<uint64_t> Take() { return std::move(words_); }

 private:
  uint64_t end_ = 0;
  std::vector<uint64_t> words_;
};

// Pairs of bytes: how far to the next line's code, and how many lines on that is.
void DecodeLnotab(std::string_view table, uint32_t line, Ranges& ranges) {
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    ranges.Add(static_cast<uint8_t>(table[at]), line);
    line += static_cast<int8_t>(table[at + 1]);
  }
  ranges.Add(UINT32_MAX, line);
}

// Pairs of bytes: a range's size, and its change of line. Frames count instructions of two bytes.
void DecodePairs(std::string_view table, uint32_t line, Ranges& ranges) {
  constexpr int8_t kNoLine = -128;
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    const auto change = static_cast<int8_t>(table[at + 1]);
    if (change != kNoLine) line += change;
    ranges.Add(static_cast<uint8_t>(table[at]) / 2, change == kNoLine ? 0 : line);
  }
}

// Six bits in each byte, the lowest first. The lowest bit of the result is the sign.
uint32_t SignedVarint(std::string_view bytes) {
  uint32_t value = 0;
  for (size_t i = 0; i < std::min<size_t>(bytes.size(), 6); ++i) {
    value |= static_cast<uint32_t>(bytes[i] & 63) << 6 * i;
    if (!(bytes[i] & 64)) break;
  }
  return value & 1 ? -(value >> 1) : value >> 1;
}

// Only the first byte of an entry has its top bit set. It holds a form and a count of instructions.
void DecodeLocations(std::string_view table, uint32_t line, Ranges& ranges) {
  enum Form { kFirstOneLine = 10, kNoColumns = 13, kLong = 14, kNoLocation = 15 };
  for (size_t at = 0; at < table.size(); ++at) {
    const auto first = static_cast<uint8_t>(table[at]);
    if (!(first & 128)) continue;
    const int form = first >> 3 & 15;
    if (form == kNoColumns || form == kLong) {
      line += SignedVarint(table.substr(at + 1));
    } else if (form >= kFirstOneLine && form < kNoColumns) {
      line += form - kFirstOneLine;
    }
    ranges.Add(2 * ((first & 7) + 1), form == kNoLocation ? 0 : line);
  }
}

}  // namespace

std::vector<uint64_t> DecodeLineTable(int minor_version, std::string_view table,
                                      uint32_t first_line) {
  Ranges ranges;
  const auto decode = minor_version <= 9    ? DecodeLnotab
                      : minor_version == 10 ? DecodePairs
                                            : DecodeLocations;
  decode(table, first_line, ranges);
  return ranges.Take();
}

uint32_t LineOf(std::span<const uint64_t> ranges, uint32_t instruction) {
  const auto range = std::ranges::partition_point(
      ranges, [instruction](uint64_t word) { return word >> 32 <= instruction; });
  return range == ranges.end() ? 0 : static_cast<uint32_t>(*range);
}

}  // namespace tracerd::inline runtimes::python
