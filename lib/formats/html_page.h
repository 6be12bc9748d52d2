// One HTML file that needs nothing else and fetches nothing. It is also well-formed XML.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "lib/formats/json.h"

namespace tracerd::inline formats {

struct HtmlPage {
  // Any bytes.
  std::string_view title;
  // These are our own files (see cmake/parts/embed.cmake), and are written as they are.
  std::string_view style;
  std::string_view body;
  std::vector<std::string_view> scripts;
  // Writes one JSON value, which the scripts find as the text of the element with the id "data".
  std::function<void(JsonWriter&)> write_data;
};

void WriteHtmlPage(const HtmlPage& page, Output& out);

// Any bytes as the text of an HTML or XML element.
void AppendMarkupText(std::string_view bytes, Output& out);

}  // namespace tracerd::inline formats
