#include "lib/runtimes/v8/positions.h"

#include "lib/binary/bytes.h"

namespace tracerd::inline runtimes {
namespace {

// Seven bits in each byte, lowest first.
uint64_t TakeUnsigned(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

}  // namespace

// Bit 0 marks a position in C++. Then come the offset and the inlining, each plus 1.
V8Position V8Position::FromBits(uint64_t bits) {
  V8Position position;
  const uint32_t offset = bits >> 1 & 0x3fff'ffff;
  const uint32_t inlining = bits >> 31 & 0xffff;
  if (bits % 2 == 0 && offset != 0) position.offset = offset - 1;
  if (inlining != 0) position.inlining = inlining - 1;
  return position;
}

// Each entry has the differences of the code offset and of the position, with the sign in the
// lowest bit. Code offsets only rise, so their sign instead tells statements from expressions.
V8Position V8PositionAt(std::string_view table, int64_t code_offset) {
  // A function's entry has the offset -1.
  int64_t offset = -1;
  uint64_t bits = 0;
  while (!table.empty()) {
    offset += static_cast<uint32_t>(TakeUnsigned(table)) >> 1;
    if (offset > code_offset) break;
    const uint64_t difference = TakeUnsigned(table);
    bits += difference >> 1 ^ -(difference & 1);
  }
  return V8Position::FromBits(bits);
}

std::optional<uint32_t> V8BytecodeOffsetAt(std::string_view table, std::string_view bytecode,
                                           std::string_view sizes, uint64_t code_offset) {
  // The first four bytecodes are prefixes, which make the next one's operands twice or four times
  // as wide.
  constexpr uint8_t kPrefixCount = 4;
  const size_t opcode_count = sizes.size() / 3;
  uint64_t code_end = TakeUnsigned(table);
  if (code_offset < code_end) return std::nullopt;
  for (uint32_t offset = 0; offset < bytecode.size() && !table.empty();) {
    code_end += TakeUnsigned(table);
    if (code_offset < code_end) return offset;
    const auto first = LoadAt<uint8_t>(bytecode, offset);
    const size_t width = first < kPrefixCount ? 1 + first % 2 : 0;
    if (width != 0) ++offset;
    const auto opcode = LoadAt<uint8_t>(bytecode, offset);
    if (opcode >= opcode_count) break;
    offset += LoadAt<uint8_t>(sizes, width * opcode_count + opcode);
  }
  return std::nullopt;
}

}  // namespace tracerd::inline runtimes
