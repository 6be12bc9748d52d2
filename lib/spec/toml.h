// TOML to and from any protobuf message, so that the config and the API cannot drift apart.
// A field that ends in _ns or _bytes is written without the suffix, and with a unit.
#pragma once

#include <google/protobuf/message.h>

#include <map>
#include <string>

#include "lib/base/status.h"

namespace tracerd::inline spec {

// Where each key stood, for errors that are found after parsing.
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

// Tells "64M" and "2mb" from "30s" and "2m", where either a size or a time will do.
bool LooksLikeSize(std::string_view text);

}  // namespace tracerd::inline spec
