// Bytes as a C string literal, as strace writes one.
#pragma once

#include <string>
#include <string_view>

namespace tracerd::inline base {

// The result is printable ASCII, and holds no `closer` of its own.
void AppendEscaped(std::string& text, std::string_view bytes, char closer = '"');
// In quotes, and followed by "..." if it `is_cut`.
void AppendQuoted(std::string& text, std::string_view bytes, bool is_cut = false);

}  // namespace tracerd::inline base
