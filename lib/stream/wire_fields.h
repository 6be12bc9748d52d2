// Reads and writes the fields of a serialised protobuf message, where building its objects would
// cost more than the work on them.
#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace tracerd::inline stream {

using WireFormat = google::protobuf::internal::WireFormatLite;

// Removes it from the front of `bytes`. CodedInputStream makes a call for any number over 127.
inline bool TakeVarint(std::string_view& bytes, uint64_t& number) {
  number = 0;
  for (size_t i = 0; i < bytes.size() && 7 * i < 64; ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    number |= uint64_t{byte & 0x7fU} << (7 * i);
    if (byte >= 0x80) continue;
    bytes.remove_prefix(i + 1);
    return true;
  }
  return false;
}

inline bool SkipField(std::string_view& bytes, uint32_t tag) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                                            static_cast<int>(bytes.size()));
  if (!WireFormat::SkipField(&in, tag)) return false;
  bytes.remove_prefix(in.CurrentPosition());
  return true;
}

// Calls `take(field, number, bytes)` for each varint and each field with a length, up to any
// damage. For a varint, `bytes.data()` is null.
template <typename Take>
void ForEachField(std::string_view message, Take take) {
  for (uint64_t tag = 0, number = 0; TakeVarint(message, tag) && tag != 0;) {
    const int field = WireFormat::GetTagFieldNumber(tag);
    const WireFormat::WireType type = WireFormat::GetTagWireType(tag);
    if (type == WireFormat::WIRETYPE_VARINT) {
      if (!TakeVarint(message, number)) return;
      take(field, number, std::string_view());
    } else if (type == WireFormat::WIRETYPE_LENGTH_DELIMITED) {
      if (!TakeVarint(message, number) || number > message.size()) return;
      take(field, 0, message.substr(0, number));
      message.remove_prefix(number);
    } else if (!SkipField(message, tag)) {
      return;
    }
  }
}

inline void AppendVarint(uint64_t number, std::string& message) {
  for (; number >= 0x80; number >>= 7) message.push_back(static_cast<char>(number | 0x80));
  message.push_back(static_cast<char>(number));
}

// Leaves out a 0, as protobuf does.
inline void AppendField(int field, uint64_t number, std::string& message) {
  if (number == 0) return;
  AppendVarint(WireFormat::MakeTag(field, WireFormat::WIRETYPE_VARINT), message);
  AppendVarint(number, message);
}

inline void AppendField(int field, std::string_view bytes, std::string& message) {
  AppendVarint(WireFormat::MakeTag(field, WireFormat::WIRETYPE_LENGTH_DELIMITED), message);
  AppendVarint(bytes.size(), message);
  message.append(bytes);
}

}  // namespace tracerd::inline stream
