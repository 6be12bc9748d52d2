// String helpers on std::string_view, which Debian 12's Abseil does not accept.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tracerd::inline base {

// A letter, a digit or '_'.
bool IsWordCharacter(char c);

std::string_view Trim(std::string_view text);
std::string Lowercase(std::string_view text);

// Keeps empty pieces; empty text has no pieces.
std::vector<std::string_view> Split(std::string_view text, char separator);
// Splits at white space, with no empty pieces.
std::vector<std::string_view> Words(std::string_view text);
// The lines of `text`, without their line ends.
std::vector<std::string_view> Lines(std::string_view text);

// The whole of `text` as a number, or nothing. Base 16 allows a leading "0x".
template <typename Integer>
std::optional<Integer> ParseInteger(std::string_view text, int base = 10) {
  if (base == 16 && (text.starts_with("0x") || text.starts_with("0X"))) text.remove_prefix(2);
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Shell-style: *, ? and [...].
bool IsGlob(std::string_view pattern);
bool GlobMatches(std::string_view pattern, std::string_view text);

// Up to `most` candidates that `name` may be a misspelling of, nearest first.
std::vector<std::string> NearestNames(std::string_view name,
                                      const std::vector<std::string>& candidates, size_t most = 3);
// "; did you mean X?", or "" when no candidate is near.
std::string DidYouMean(std::string_view name, const std::vector<std::string>& candidates);

// The length of the UTF-8 character that starts `text`, or 0 if it is not a valid one.
size_t Utf8Length(std::string_view text);
// Valid UTF-8 on one line, safe for a terminal and for a proto `string`: other bytes become \xNN.
std::string Printable(std::string_view bytes);
std::string HexBytes(std::string_view bytes);

struct StringHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const {
    return absl::Hash<absl::string_view>()(absl::string_view(text.data(), text.size()));
  }
};
// A map with string keys that can be searched by std::string_view without a copy.
template <typename Value>
using StringMap = absl::flat_hash_map<std::string, Value, StringHash, std::equal_to<>>;

}  // namespace tracerd::inline base
