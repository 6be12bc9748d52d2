#include "daemon/rpc/request.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include "lib/base/units.h"

namespace tracerd {
namespace {

using google::protobuf::internal::WireFormatLite;

// Two bytes on the wire can become an object of a hundred in memory.
constexpr size_t kMostFields = 65536;

// gRPC does not tell. As a tag, gzip's first byte is invalid, and zlib's would be a number in a
// field 15, which no request has.
bool IsCompressed(std::string_view bytes) {
  return bytes.starts_with('\x1f') || bytes.starts_with('\x78');
}

StatusOr<std::string> Inflate(std::string_view bytes) {
  google::protobuf::io::ArrayInputStream packed(bytes.data(), static_cast<int>(bytes.size()));
  google::protobuf::io::GzipInputStream stream(&packed);
  std::string inflated;
  const void* chunk = nullptr;
  for (int size = 0; stream.Next(&chunk, &size);) {
    if (inflated.append(static_cast<const char*>(chunk), size).size() > kLongestRequest) {
      return Exhausted("a request can have at most {}", FormatSize(kLongestRequest));
    }
  }
  if (stream.ZlibErrorCode() < 0) return Invalid("the request's compression is corrupt");
  return inflated;
}

// At any depth. Nothing if the bytes are not a message.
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
  if (fields > kMostFields) {
    return Exhausted("a request can have at most {} fields and list entries",
                     FormatCount(kMostFields));
  }
  if (fields && request.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return OkStatus();
  }
  return Invalid("the request is not a {}, or has text that is not UTF-8", request.GetTypeName());
}

}  // namespace tracerd
