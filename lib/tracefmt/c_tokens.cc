#include "lib/tracefmt/c_tokens.h"

#include <absl/strings/ascii.h>

#include "lib/base/text.h"

namespace tracerd::inline tracefmt {
namespace {

std::string_view Take(std::string_view& source, size_t length) {
  const std::string_view taken = source.substr(0, length);
  source.remove_prefix(taken.size());
  return taken;
}

std::string_view TakeWord(std::string_view& source) {
  return Take(source, std::ranges::find_if_not(source, IsWordCharacter) - source.begin());
}

// `source` starts just after the backslash, and is not empty.
char TakeEscape(std::string_view& source) {
  const bool hex = source[0] == 'x';
  const std::string_view digits = hex ? source.substr(1, 2) : source.substr(0, 3);
  unsigned value = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, hex ? 16 : 8);
  if (error == std::errc()) {
    source.remove_prefix(end - source.data());
    return static_cast<char>(value);
  }
  const char letter = Take(source, 1)[0];
  const size_t known = std::string_view("abefnrtv").find(letter);
  return known == std::string_view::npos ? letter : "\a\b\x1b\f\n\r\t\v"[known];
}

StatusOr<std::string> TakeQuoted(std::string_view& source) {
  const char quote = Take(source, 1)[0];
  std::string bytes;
  while (!source.empty()) {
    const char c = Take(source, 1)[0];
    if (c == quote) return bytes;
    bytes += c == '\\' && !source.empty() ? TakeEscape(source) : c;
  }
  return Invalid("a quote is not closed");
}

StatusOr<Token> NumberToken(std::string_view word) {
  const std::string_view digits = word.substr(0, word.find_first_of("uUlL"));
  const std::string suffix = Lowercase(word.substr(digits.size()));
  const bool binary = digits.starts_with("0b");
  const bool hex = digits.starts_with("0x") || digits.starts_with("0X");
  const int base = hex ? 16 : binary ? 2 : digits[0] == '0' ? 8 : 10;
  const auto value = ParseInteger<uint64_t>(digits.substr(binary ? 2 : 0), base);
  if (!value) return Invalid("'{}' is not a number", word);

  // A literal has the first type that holds it; in decimal, only a suffix makes that unsigned.
  const bool marked_unsigned = suffix.find('u') != std::string::npos;
  const bool may_be_unsigned = marked_unsigned || base != 10;
  const bool is_long = suffix.find('l') != std::string::npos ||
                       *value > (may_be_unsigned ? UINT32_MAX : uint64_t{INT32_MAX});
  const bool is_signed = !marked_unsigned && *value <= uint64_t(is_long ? INT64_MAX : INT32_MAX);
  return Token{Token::kNumber, std::string(word), *value, {uint8_t(is_long ? 8 : 4), is_signed}};
}

StatusOr<Token> TakeToken(std::string_view& source) {
  if (absl::ascii_isdigit(source[0])) return NumberToken(TakeWord(source));
  if (IsWordCharacter(source[0])) return Token{Token::kName, std::string(TakeWord(source))};
  if (source[0] == '"' || source[0] == '\'') {
    const bool is_string = source[0] == '"';
    ASSIGN_OR_RETURN(std::string bytes, TakeQuoted(source));
    if (is_string) return Token{Token::kString, std::move(bytes)};
    return Token{Token::kNumber, bytes, static_cast<uint8_t>(bytes[0]), {4, true}};
  }
  for (const std::string_view pair : {"->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"}) {
    if (source.starts_with(pair)) return Token{Token::kPunctuation, std::string(Take(source, 2))};
  }
  return Token{Token::kPunctuation, std::string(Take(source, 1))};
}

}  // namespace

StatusOr<std::vector<Token>> Tokenize(std::string_view source) {
  std::vector<Token> tokens;
  while (!source.empty()) {
    if (absl::ascii_isspace(source[0])) {
      source.remove_prefix(1);
      continue;
    }
    ASSIGN_OR_RETURN(Token token, TakeToken(source));
    if (token.kind == Token::kString && !tokens.empty() && tokens.back().kind == Token::kString) {
      tokens.back().text += token.text;
    } else {
      tokens.push_back(std::move(token));
    }
  }
  tokens.emplace_back();
  return tokens;
}

bool TokenCursor::At(std::string_view text) const {
  return (Peek().kind == Token::kPunctuation || Peek().kind == Token::kName) && Peek().text == text;
}

bool TokenCursor::Accept(std::string_view text) {
  if (!At(text)) return false;
  ++position_;
  return true;
}

Status TokenCursor::Unexpected() const {
  return Unsupported("unexpected '{}'", Printable(Peek().text));
}

}  // namespace tracerd::inline tracefmt
