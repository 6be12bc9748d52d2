// TOML to and from any protobuf message, so that the config and the API cannot drift apart.
// A field that ends in _ns or _bytes is written without the suffix, and with a unit.
#pragma once

#include <google/protobuf/message.h>

#include <map>
#include <string>

#include "lib/base/status.h"

namespace tracerd::inline spec {

// The line of each key in a TOML file, for errors that are found after parsing.
struct KeyPlaces {
  std::string file;
  // By path, such as "sessions[0].name".
  std::map<std::string, uint32_t> lines;

  // "FILE:LINE: KEY: problem", on the line of the key or of the nearest table around it.
  Status Blame(const std::string& key, const Status& problem) const;
};

// Sets the fields that `text` names, and leaves the others as they are. Unknown keys are refused.
StatusOr<KeyPlaces> ParseToml(std::string_view text, const std::string& file,
                              google::protobuf::Message& message);
StatusOr<KeyPlaces> LoadToml(const std::string& file, google::protobuf::Message& message);

std::string ToToml(const google::protobuf::Message& message);

// Whether `text` is a size ("64M", "2mb") rather than a time ("30s", "2m"), for keys that take
// either.
bool LooksLikeSize(std::string_view text);

}  // namespace tracerd::inline spec
