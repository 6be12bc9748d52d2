// The tokens of the C that a format file gives as "print fmt".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"
#include "lib/tracefmt/c_types.h"

namespace tracerd::inline tracefmt {

struct Token {
  enum Kind { kEnd, kName, kNumber, kString, kPunctuation };
  Kind kind = kEnd;
  // For a string its bytes, with adjacent literals joined.
  std::string text;
  // For a number or a character constant.
  uint64_t value = 0;
  IntegerType type;
};

// The last token is kEnd.
StatusOr<std::vector<Token>> Tokenize(std::string_view source);

// A position in a list of tokens. It never moves past kEnd.
class TokenCursor {
 public:
  explicit TokenCursor(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& Peek() const { return tokens_[position_]; }
  const Token& Next() { return Peek().kind == Token::kEnd ? Peek() : tokens_[position_++]; }

  // `text` is punctuation or a name.
  bool At(std::string_view text) const;
  bool Accept(std::string_view text);
  Status Expect(std::string_view text) { return Accept(text) ? OkStatus() : Unexpected(); }
  Status Unexpected() const;

  size_t position() const { return position_; }
  void Rewind(size_t position) { position_ = position; }

 private:
  std::vector<Token> tokens_;
  size_t position_ = 0;
};

}  // namespace tracerd::inline tracefmt
