#include "lib/runtimes/jvm/reading.h"

#include <algorithm>

namespace tracerd::inline runtimes::jvm {

std::string CStringAt(TargetMemory& memory, uint64_t address) {
  constexpr size_t kMaxBytes = 256;
  // An aligned piece never reaches into the next page, which may be missing.
  constexpr size_t kPieceBytes = 32;
  std::string text;
  while (text.size() < kMaxBytes) {
    const uint64_t next = address + text.size();
    const auto piece = memory.Bytes(next, kPieceBytes - next % kPieceBytes, kPieceBytes);
    if (!piece) break;
    const size_t end = piece->find('\0');
    text.append(*piece, 0, end);
    if (end == std::string::npos) continue;
    return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }) ? text : "";
  }
  return "";
}

uint8_t PackedReader::Byte() {
  const std::optional<uint8_t> byte = ok_ ? memory_.Load<uint8_t>(address_++) : std::nullopt;
  ok_ = byte.has_value();
  return byte.value_or(0);
}

// The UNSIGNED5 coding of Pack200: up to five digits of base 64, the last of which is under 192.
uint32_t PackedReader::Unsigned() {
  uint32_t sum = 0;
  for (int shift = 0; shift <= 24; shift += 6) {
    const uint32_t byte = Byte();
    ok_ = ok_ && byte >= unused_bytes_;
    sum += (byte - unused_bytes_) << shift;
    if (byte < 192) break;
  }
  return ok_ ? sum : 0;
}

int32_t PackedReader::Signed() {
  const uint32_t value = Unsigned();
  return static_cast<int32_t>(value >> 1 ^ (0 - (value & 1)));
}

}  // namespace tracerd::inline runtimes::jvm
