#include "lib/base/quoted.h"

#include <fmt/format.h>

#include <algorithm>

namespace tracerd::inline base {

void AppendEscaped(std::string& text, std::string_view bytes, char closer) {
  constexpr std::string_view kSpecial = "\"\\\f\n\r\t\v";
  constexpr std::string_view kLetters = "\"\\fnrtv";
  const auto needs_escape = [closer](char c) {
    const auto byte = static_cast<unsigned char>(c);
    return byte < ' ' || byte > '~' || c == '"' || c == '\\' || c == closer;
  };
  while (true) {
    const size_t plain = std::ranges::find_if(bytes, needs_escape) - bytes.begin();
    text += bytes.substr(0, plain);
    if (plain == bytes.size()) return;
    const char c = bytes[plain];
    bytes.remove_prefix(plain + 1);
    if (const size_t special = kSpecial.find(c); special != std::string_view::npos) {
      text.append(1, '\\').append(1, kLetters[special]);
    } else {
      const bool digit_follows = !bytes.empty() && bytes[0] >= '0' && bytes[0] <= '7';
      fmt::format_to(std::back_inserter(text), "\\{:0{}o}", static_cast<unsigned char>(c),
                     digit_follows ? 3 : 1);
    }
  }
}

void AppendQuoted(std::string& text, std::string_view bytes, bool is_cut) {
  text += '"';
  AppendEscaped(text, bytes);
  text += is_cut ? "\"..." : "\"";
}

}  // namespace tracerd::inline base
