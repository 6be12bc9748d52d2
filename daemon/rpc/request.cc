#include "daemon/rpc/request.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/wire_format_lite.h>
#include <zlib.h>

#include <optional>

#include "lib/base/units.h"

namespace tracerd::inline rpc {
namespace {

using google::protobuf::internal::WireFormatLite;

// Two bytes on the wire can become an object of a hundred in memory.
constexpr size_t kMaxFields = 65536;

// gRPC does not say whether a request is compressed. As a protobuf tag, gzip's first byte is
// invalid, and zlib's would be a number in field 15, which no request has.
bool IsCompressed(std::string_view bytes) {
  return bytes.starts_with('\x1f') || bytes.starts_with('\x78');
}

StatusOr<std::string> Inflate(std::string_view bytes) {
  constexpr int kGzipOrZlib = MAX_WBITS + 32;
  std::string inflated(kMaxRequestBytes + 1, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data())),
                  .avail_in = static_cast<uInt>(bytes.size()),
                  .next_out = reinterpret_cast<Bytef*>(inflated.data()),
                  .avail_out = static_cast<uInt>(inflated.size())};
  const bool whole =
      inflateInit2(&stream, kGzipOrZlib) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
  inflateEnd(&stream);
  if (stream.avail_out == 0) {
    return Exhausted("a request can have at most {}", FormatSize(kMaxRequestBytes));
  }
  // Refuse a truncated request: the missing part could be a filter.
  if (!whole || stream.avail_in != 0) return Invalid("the request's compression is corrupt");
  inflated.resize(stream.total_out);
  return inflated;
}

// Counts the fields at every depth; nullopt if the bytes are not a message.
std::optional<size_t> CountFields(std::string_view bytes,
                                  const google::protobuf::Descriptor& type) {
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  size_t count = 0;
  for (uint32_t tag = 0; (tag = input.ReadTag()) != 0; ++count) {
    const auto* field = type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    const auto wire_type = WireFormatLite::GetTagWireType(tag);
    // proto3 has no groups, and the fields in one would go uncounted.
    if (wire_type == WireFormatLite::WIRETYPE_START_GROUP) return std::nullopt;
    if (field == nullptr || field->message_type() == nullptr ||
        wire_type != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&input, tag)) return std::nullopt;
      continue;
    }
    int size = 0;
    if (!input.ReadVarintSizeAsInt(&size) || !input.Skip(size)) return std::nullopt;
    const auto inner =
        CountFields(bytes.substr(input.CurrentPosition() - size, size), *field->message_type());
    if (!inner) return std::nullopt;
    count += *inner;
  }
  return count;
}

}  // namespace

Status ParseRequest(std::string_view bytes, google::protobuf::Message& request) {
  std::string inflated;
  if (IsCompressed(bytes)) {
    ASSIGN_OR_RETURN(inflated, Inflate(bytes));
    bytes = inflated;
  }
  const std::optional<size_t> fields = CountFields(bytes, *request.GetDescriptor());
  if (fields > kMaxFields) {
    return Exhausted("a request can have at most {} fields and list entries",
                     FormatCount(kMaxFields));
  }
  if (fields && request.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return OkStatus();
  }
  return Invalid("the request is not a {}, or has text that is not UTF-8", request.GetTypeName());
}

}  // namespace tracerd::inline rpc
