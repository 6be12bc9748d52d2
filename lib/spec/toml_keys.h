// The TOML key of a protobuf field.
#pragma once

#include <google/protobuf/descriptor.h>

#include <string>

namespace tracerd::inline spec {

inline bool IsTimeField(const google::protobuf::FieldDescriptor& field) {
  return field.name().ends_with("_ns");
}

inline bool IsSizeField(const google::protobuf::FieldDescriptor& field) {
  return field.name().ends_with("_bytes");
}

inline std::string ShortKey(const google::protobuf::FieldDescriptor& field) {
  const std::string& name = field.name();
  return IsTimeField(field) || IsSizeField(field) ? name.substr(0, name.rfind('_')) : name;
}

}  // namespace tracerd::inline spec
