// A task's labels as a JSON object, with only those that it has.
#pragma once

#include "lib/formats/json.h"

namespace tracerd::inline formats {

inline void WriteLabels(const v1::TaskLabels& labels, JsonWriter& json) {
  const auto put = [&](std::string_view key, std::string_view value) {
    if (!value.empty()) json.Key(key).String(value);
  };
  json.BeginObject();
  put("user", labels.user());
  put("unit", labels.unit());
  put("container", labels.container());
  put("image", labels.image());
  put("namespace", labels.pod_namespace());
  put("pod", labels.pod());
  json.EndObject();
}

}  // namespace tracerd::inline formats
