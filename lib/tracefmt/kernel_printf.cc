#include "lib/tracefmt/kernel_printf.h"

#include <absl/strings/ascii.h>

#include "lib/base/text.h"

namespace tracerd::inline tracefmt {
namespace {

// The kernel's own lines end at about this length.
constexpr int64_t kMaxWidth = 8192;

bool Accept(std::string_view& format, std::string_view prefix) {
  if (!format.starts_with(prefix)) return false;
  format.remove_prefix(prefix.size());
  return true;
}

int TakeNumber(std::string_view& format, int otherwise) {
  if (format.empty() || !absl::ascii_isdigit(format[0])) return otherwise;
  int64_t number = 0;
  for (; !format.empty() && absl::ascii_isdigit(format[0]); format.remove_prefix(1)) {
    number = std::min(number * 10 + (format[0] - '0'), kMaxWidth);
  }
  return static_cast<int>(number);
}

uint8_t TakeLength(std::string_view& format) {
  if (Accept(format, "hh")) return 1;
  if (Accept(format, "h")) return 2;
  for (const std::string_view length : {"ll", "l", "L", "z", "Z", "t", "j"}) {
    if (Accept(format, length)) return 8;
  }
  return 4;
}

bool BitAt(std::string_view bytes, size_t bit) { return (bytes[bit / 8] >> (bit % 8) & 1) != 0; }

}  // namespace

StatusOr<Conversion> Conversion::Take(std::string_view& format) {
  Conversion conversion;
  for (; !format.empty(); format.remove_prefix(1)) {
    const size_t flag = std::string_view("-+ #0").find(format[0]);
    if (flag == std::string_view::npos) break;
    bool* const flags[] = {&conversion.left, &conversion.plus, &conversion.space,
                           &conversion.alternate, &conversion.zeros};
    *flags[flag] = true;
  }
  conversion.width_from_argument = Accept(format, "*");
  conversion.width = TakeNumber(format, kUnset);
  if (Accept(format, ".")) {
    conversion.precision_from_argument = Accept(format, "*");
    conversion.precision = TakeNumber(format, kUnset);
  }
  conversion.type.bytes = TakeLength(format);
  if (format.empty()) return Unsupported("it ends inside a conversion");
  conversion.letter = format[0];
  format.remove_prefix(1);
  conversion.type.is_signed = conversion.letter == 'd' || conversion.letter == 'i';
  if (conversion.letter == 'p') {
    conversion.type.bytes = 8;
    for (; !format.empty() && absl::ascii_isalnum(format[0]); format.remove_prefix(1)) {
      conversion.extension += format[0];
    }
  }
  return conversion;
}

void Conversion::SetWidth(int64_t value) {
  value = static_cast<int32_t>(value);
  left |= value < 0;
  width = static_cast<int>(std::min(std::abs(value), kMaxWidth));
}

void Conversion::SetPrecision(int64_t value) {
  precision = static_cast<int>(std::clamp<int64_t>(static_cast<int32_t>(value), 0, kMaxWidth));
}

void AppendInteger(std::string& out, const Conversion& conversion, uint64_t value) {
  value = conversion.type.Convert(value);
  const char letter = conversion.letter;
  const int base = letter == 'x' || letter == 'X' ? 16 : letter == 'o' ? 8 : 10;

  std::string_view prefix;
  if (conversion.type.is_signed) {
    const bool negative = static_cast<int64_t>(value) < 0;
    if (negative) value = -value;
    prefix = negative ? "-" : conversion.plus ? "+" : conversion.space ? " " : "";
  } else if (conversion.alternate) {
    // Unlike C, the kernel gives a zero its "0x" too.
    prefix = letter == 'x' ? "0x" : letter == 'X' ? "0X" : base == 8 && value != 0 ? "0" : "";
  }

  char digits[24];
  char* const end = std::to_chars(digits, std::end(digits), value, base).ptr;
  if (letter == 'X') std::transform(digits, end, digits, absl::ascii_toupper);
  const int length = static_cast<int>(end - digits);
  const int zeros = std::max(conversion.precision - length, 0);
  const int padding =
      std::max(conversion.width - static_cast<int>(prefix.size()) - zeros - length, 0);

  if (!conversion.left && !conversion.zeros) out.append(padding, ' ');
  out += prefix;
  out.append(zeros + (conversion.zeros && !conversion.left ? padding : 0), '0');
  out.append(digits, length);
  if (conversion.left) out.append(padding, ' ');
}

void AppendPrintable(std::string& out, std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c <= '~'; })) {
    out += bytes;
  } else {
    out += Printable(bytes);
  }
}

void AppendPadded(std::string& out, const Conversion& conversion, std::string_view bytes) {
  if (conversion.precision != Conversion::kUnset) bytes = bytes.substr(0, conversion.precision);
  const int64_t padding = std::max<int64_t>(conversion.width - std::ssize(bytes), 0);
  if (!conversion.left) out.append(padding, ' ');
  AppendPrintable(out, bytes);
  if (conversion.left) out.append(padding, ' ');
}

void AppendHexNumber(std::string& out, uint64_t value) {
  char digits[16];
  out.append("0x").append(digits, std::to_chars(digits, std::end(digits), value, 16).ptr);
}

void AppendHexBytes(std::string& out, std::string_view bytes, std::string_view separator) {
  static constexpr char kDigits[] = "0123456789abcdef";
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i > 0) out += separator;
    out += kDigits[static_cast<uint8_t>(bytes[i]) >> 4];
    out += kDigits[bytes[i] & 0xf];
  }
}

void AppendBitmap(std::string& out, std::string_view bytes, size_t bits) {
  bits = std::min(bits, 8 * bytes.size());
  for (size_t digit = (bits + 3) / 4; digit-- > 0;) {
    int value = 0;
    for (size_t bit = std::min(4 * digit + 4, bits); bit-- > 4 * digit;) {
      value = 2 * value + BitAt(bytes, bit);
    }
    out += "0123456789abcdef"[value];
    if (digit > 0 && digit % 8 == 0) out += ',';
  }
}

void AppendBitList(std::string& out, std::string_view bytes, size_t bits) {
  bits = std::min(bits, 8 * bytes.size());
  const char* separator = "";
  for (size_t bit = 0; bit < bits; ++bit) {
    if (!BitAt(bytes, bit)) continue;
    const size_t first = bit;
    while (bit + 1 < bits && BitAt(bytes, bit + 1)) ++bit;
    fmt::format_to(std::back_inserter(out), "{}{}", std::exchange(separator, ","), first);
    if (bit > first) fmt::format_to(std::back_inserter(out), "-{}", bit);
  }
}

}  // namespace tracerd::inline tracefmt
