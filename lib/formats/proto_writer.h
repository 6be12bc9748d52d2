// Encodes a protobuf message from field numbers, for formats whose .proto files belong to others.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tracerd::inline formats {

class ProtoWriter {
 public:
  // Any integer but a sint or a fixed one.
  ProtoWriter& Number(uint32_t field, uint64_t value) {
    Varint(uint64_t{field} << 3);
    Varint(value);
    return *this;
  }
  ProtoWriter& Bytes(uint32_t field, std::string_view bytes) {
    Varint(uint64_t{field} << 3 | kLengthDelimited);
    Varint(bytes.size());
    bytes_.append(bytes);
    return *this;
  }
  ProtoWriter& Message(uint32_t field, const ProtoWriter& message) {
    return Bytes(field, message.bytes_);
  }
  ProtoWriter& Packed(uint32_t field, std::span<const uint64_t> values) {
    ProtoWriter packed;
    for (const uint64_t value : values) packed.Varint(value);
    return Message(field, packed);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  static constexpr uint64_t kLengthDelimited = 2;

  void Varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

}  // namespace tracerd::inline formats
