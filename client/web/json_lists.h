// A list of texts in one of the page's answers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/text.h"
#include "lib/formats/json.h"

namespace tracerd::inline web {

inline void WriteTexts(std::string_view key, const std::vector<std::string>& texts,
                       JsonWriter& json) {
  json.Key(key).BeginArray();
  for (const std::string& text : texts) json.String(Printable(text));
  json.EndArray();
}

}  // namespace tracerd::inline web
