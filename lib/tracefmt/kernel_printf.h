// The kernel's printf, lib/vsprintf.c, which differs from C's in its details.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/status.h"
#include "lib/tracefmt/c_types.h"

namespace tracerd::inline tracefmt {

struct Conversion {
  static constexpr int kUnset = -1;

  // Parses one conversion off the front of `format`, which starts just after the '%'.
  static StatusOr<Conversion> Take(std::string_view& format);

  // Set the width or precision that a '*' takes from an argument.
  void SetWidth(int64_t value);
  void SetPrecision(int64_t value);

  bool is_plain() const {
    return !left && !plus && !space && !alternate && width == kUnset && precision == kUnset &&
           !width_from_argument && !precision_from_argument;
  }

  char letter = 0;
  // What follows a 'p', such as "I6c".
  std::string extension;
  // What an integer argument is converted to.
  IntegerType type;
  bool left = false, plus = false, space = false, alternate = false, zeros = false;
  bool width_from_argument = false, precision_from_argument = false;
  int width = kUnset;
  int precision = kUnset;
};

void AppendInteger(std::string& out, const Conversion& conversion, uint64_t value);
// Shortens and pads `bytes`, and escapes those that would break a line or a terminal.
void AppendPadded(std::string& out, const Conversion& conversion, std::string_view bytes);
// As Printable, without allocating for plain ASCII.
void AppendPrintable(std::string& out, std::string_view bytes);

// "0x%lx"
void AppendHexNumber(std::string& out, uint64_t value);
// "%*ph"
void AppendHexBytes(std::string& out, std::string_view bytes, std::string_view separator);
// "%*pb" and "%*pbl"
void AppendBitmap(std::string& out, std::string_view bytes, size_t bits);
void AppendBitList(std::string& out, std::string_view bytes, size_t bits);

}  // namespace tracerd::inline tracefmt
