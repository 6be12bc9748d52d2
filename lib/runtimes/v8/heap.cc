#include "lib/runtimes/v8/heap.h"

#include <algorithm>

#include "lib/base/units.h"

namespace tracerd::inline runtimes {
namespace {

constexpr uint64_t kWeakBit = 2;
constexpr uint64_t kMaxArrayBytes = 1 * kMiB;
constexpr uint32_t kMaxTextLength = 4096;
constexpr size_t kMaxStringPieces = 65536;

// A string's type is a set of bits. These, and the offsets, are the same in all releases.
constexpr uint32_t kFirstNonStringType = 0x80;
constexpr uint32_t kShapeBits = 0x07;
constexpr uint32_t kOneByteBit = 0x08;
constexpr uint32_t kUncachedBit = 0x10;
enum StringShape : uint8_t { kSequential = 0, kJoined = 1, kExternal = 2, kSliced = 3, kThin = 5 };
constexpr uint32_t kStringLength = 12;
constexpr uint32_t kStringFirst = 16;
constexpr uint32_t kStringSecond = 24;

void AppendUtf8(uint32_t code, std::string& text) {
  constexpr uint8_t kFirstByte[] = {0, 0xc0, 0xe0, 0xf0};
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(kFirstByte[more] | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

std::string ToUtf8(std::u16string_view units) {
  std::string text;
  for (size_t i = 0; i < units.size(); ++i) {
    uint32_t code = units[i];
    if ((code & 0xfc00) == 0xd800 && i + 1 < units.size() && (units[i + 1] & 0xfc00) == 0xdc00) {
      code = 0x10000 + ((code & 0x3ff) << 10 | (units[++i] & 0x3ff));
    } else if ((code & 0xf800) == 0xd800) {
      code = 0xfffd;
    }
    AppendUtf8(code, text);
  }
  return text;
}

}  // namespace

// An object's first word is its map, and the map of every map is its own map.
std::optional<uint32_t> V8Heap::TypeOf(uint64_t object) {
  const uint64_t map = Field(object, 0);
  const uint64_t map_of_maps = Field(map, 0);
  if (!IsV8Object(map_of_maps) || Field(map_of_maps, 0) != map_of_maps) return std::nullopt;
  return Field<uint16_t>(map, V8Layout::kMapInstanceType);
}

uint64_t V8Heap::Element(uint64_t array, uint64_t index) {
  const int32_t length = V8Smi(Field(array, V8Layout::kArrayLength)).value_or(0);
  if (std::cmp_greater_equal(index, length)) return 0;
  return Field(array, V8Layout::kArrayData + 8 * index) & ~kWeakBit;
}

std::string V8Heap::ByteArray(uint64_t object) {
  const std::optional<uint32_t> type = TypeOf(object);
  if (type != layout_.types.byte_array && type != layout_.types.trusted_byte_array) return "";
  return Contents(object, V8Layout::kArrayData);
}

std::string V8Heap::Contents(uint64_t object, uint32_t offset) {
  const int32_t length = V8Smi(Field(object, V8Layout::kArrayLength)).value_or(0);
  return memory_.Bytes(object - kV8ObjectTag + offset, length, kMaxArrayBytes).value_or("");
}

bool V8Heap::IsString(uint64_t object) {
  return TypeOf(object).value_or(kFirstNonStringType) < kFirstNonStringType;
}

bool V8Heap::VisitString(uint64_t string, uint32_t max_length,
                         absl::FunctionRef<void(std::u16string_view)> visit) {
  struct Piece {
    uint64_t string, start, length;
  };
  std::vector<Piece> pieces = {{string, 0, Field<uint32_t>(string, kStringLength)}};
  if (pieces[0].length > max_length) return false;
  for (size_t count = 0; !pieces.empty(); ++count) {
    const auto [object, start, length] = pieces.back();
    pieces.pop_back();
    const uint32_t type = TypeOf(object).value_or(kFirstNonStringType);
    if (type >= kFirstNonStringType || count == kMaxStringPieces ||
        start + length > Field<uint32_t>(object, kStringLength)) {
      return false;
    }
    const uint64_t first = Field(object, kStringFirst);
    const uint64_t second = Field(object, kStringSecond);
    const uint32_t shape = type & kShapeBits;
    if (shape == kThin) {
      pieces.push_back({first, start, length});
    } else if (shape == kSliced) {
      pieces.push_back({first, start + (second >> 32), length});
    } else if (shape == kJoined) {
      const uint64_t middle = Field<uint32_t>(first, kStringLength);
      const uint64_t split = std::clamp(middle, start, start + length);
      if (split < start + length)
        pieces.push_back({second, split - middle, start + length - split});
      if (split > start) pieces.push_back({first, start, split - start});
    } else {
      const bool is_external = shape == kExternal && (type & kUncachedBit) == 0;
      if (shape != kSequential && !is_external) return false;
      const uint64_t address = is_external ? second : object - kV8ObjectTag + kStringFirst;
      if (!VisitCharacters(address, (type & kOneByteBit) != 0, start, length, visit)) return false;
    }
  }
  return true;
}

bool V8Heap::VisitCharacters(uint64_t address, bool is_one_byte, uint64_t start, uint64_t length,
                             absl::FunctionRef<void(std::u16string_view)> visit) {
  constexpr uint64_t kUnitsPerRead = 2048;
  char16_t units[kUnitsPerRead];
  unsigned char bytes[kUnitsPerRead];
  const uint64_t width = is_one_byte ? 1 : 2;
  char* const buffer = static_cast<char*>(is_one_byte ? static_cast<void*>(bytes) : units);
  for (uint64_t done = 0; done < length; done += kUnitsPerRead) {
    const uint64_t count = std::min(length - done, kUnitsPerRead);
    if (!memory_.Read(address + (start + done) * width, {buffer, count * width})) return false;
    if (is_one_byte) std::copy_n(bytes, count, units);
    visit({units, count});
  }
  return true;
}

std::optional<std::string> V8Heap::Text(uint64_t string) {
  std::u16string units;
  if (!VisitString(string, kMaxTextLength, [&](std::u16string_view more) { units += more; })) {
    return std::nullopt;
  }
  return ToUtf8(units);
}

}  // namespace tracerd::inline runtimes
