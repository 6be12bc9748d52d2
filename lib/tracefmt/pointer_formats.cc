#include "lib/tracefmt/pointer_formats.h"

#include <absl/strings/ascii.h>
#include <arpa/inet.h>

#include <cstring>

#include "lib/tracefmt/event_shape.h"

namespace tracerd::inline tracefmt {
namespace {

template <typename... Args>
void Append(std::string& out, fmt::format_string<Args...> format, Args&&... args) {
  fmt::vformat_to(std::back_inserter(out), format, fmt::make_format_args(args...));
}

bool Has(std::string_view flags, std::string_view any_of) {
  return flags.find_first_of(any_of) != std::string_view::npos;
}

// Enough for a sockaddr_in6. What the record does not hold reads as zeros.
using Bytes = std::array<uint8_t, 28>;

uint32_t BigEndian(const uint8_t* bytes, size_t size) {
  return std::accumulate(bytes, bytes + size, 0U, [](uint32_t a, uint8_t b) { return a << 8 | b; });
}

void AppendIp4(std::string& out, const uint8_t* bytes, bool zeros, bool reversed) {
  for (int i = 0; i < 4; ++i) {
    Append(out, "{}{:0{}}", i > 0 ? "." : "", bytes[reversed ? 3 - i : i], zeros ? 3 : 1);
  }
}

// ip6_compressed_string. Unlike inet_ntop, it also gives an ISATAP address its dotted tail.
void AppendCompressedIp6(std::string& out, const uint8_t* bytes) {
  const auto word = [&](int i) { return BigEndian(bytes + 2 * i, 2); };
  const bool mapped = std::count(bytes, bytes + 10, 0) == 10 && word(5) == 0xffff;
  const bool isatap = (word(4) | 0x200) == 0x200 && word(5) == 0x5efe;
  const int words = mapped || isatap ? 6 : 8;

  int gap = -1;
  int gap_length = 1;
  for (int start = 0; start < words; ++start) {
    int length = 0;
    while (start + length < words && word(start + length) == 0) ++length;
    if (length > gap_length) std::tie(gap, gap_length) = std::pair(start, length);
  }
  const char* separator = "";
  for (int i = 0; i < words; ++i) {
    if (i == gap) {
      out += "::";
      separator = "";
      i += gap_length - 1;
    } else {
      Append(out, "{}{:x}", std::exchange(separator, ":"), word(i));
    }
  }
  if (words == 6) AppendIp4(out.append(separator), bytes + 12, false, false);
}

void AppendIp6(std::string& out, const uint8_t* bytes, bool colons, bool compressed) {
  if (colons && compressed) return AppendCompressedIp6(out, bytes);
  for (int i = 0; i < 16; i += 2) {
    Append(out, "{}{:04x}", colons && i > 0 ? ":" : "", BigEndian(bytes + i, 2));
  }
}

void AppendSocketAddress(std::string& out, const Bytes& bytes, bool capital,
                         std::string_view flags) {
  const int family = bytes[0] | bytes[1] << 8;
  if (family == AF_INET) {
    AppendIp4(out, &bytes[4], !capital, Has(flags, "hl"));
  } else if (family == AF_INET6) {
    const bool brackets = Has(flags, "pfs");
    if (brackets) out += '[';
    AppendIp6(out, &bytes[8], capital, Has(flags, "c"));
    if (brackets) out += ']';
  } else {
    out += "(einval)";
    return;
  }
  if (Has(flags, "p")) Append(out, ":{}", BigEndian(&bytes[2], 2));
  if (family == AF_INET) return;
  if (Has(flags, "f")) Append(out, "/{}", BigEndian(&bytes[4], 4) & 0x0fffffff);
  if (Has(flags, "s")) Append(out, "%{}", __builtin_bswap32(BigEndian(&bytes[24], 4)));
}

void AppendMac(std::string& out, const Bytes& bytes, std::string_view extension) {
  const char* separator = extension[0] == 'm' ? "" : Has(extension, "F") ? "-" : ":";
  for (int i = 0; i < 6; ++i) {
    Append(out, "{}{:02x}", i > 0 ? separator : "", bytes[Has(extension, "R") ? 5 - i : i]);
  }
}

void AppendUuid(std::string& out, const Bytes& bytes, std::string_view flags) {
  static constexpr int kGuidOrder[] = {3, 2, 1, 0, 5, 4, 7, 6};
  for (int i = 0; i < 16; ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) out += '-';
    const uint8_t byte = bytes[Has(flags, "lL") && i < 8 ? kGuidOrder[i] : i];
    Has(flags, "BL") ? Append(out, "{:02X}", byte) : Append(out, "{:02x}", byte);
  }
}

// __sprint_symbol. A return address is looked up one byte earlier, inside its call.
bool AppendSymbol(std::string& out, const Segment& segment, uint64_t address, bool with_offset,
                  bool with_module, bool is_return_address = false) {
  const v1::KernelSymbol* symbol = segment.kernel_symbol(address - is_return_address);
  if (symbol == nullptr) return false;
  AppendPrintable(out, symbol->name());
  if (with_offset) {
    AppendHexNumber(out.append("+"), address - symbol->address());
    AppendHexNumber(out.append("/"), symbol->size());
  }
  if (with_module && !symbol->module().empty()) {
    AppendPrintable(out.append(" ["), symbol->module());
    out += ']';
  }
  return true;
}

}  // namespace

bool PrintsAddress(std::string_view extension) {
  return extension.empty() || Has(extension.substr(0, 1), "xKesSfFB");
}

bool PrintsPointee(std::string_view extension) {
  if (extension.starts_with('I') || extension.starts_with('i')) {
    return Has(extension.substr(1, 1), "46S");
  }
  return Has(extension.substr(0, 1), "MmUhba");
}

void AppendAddress(std::string& out, const Conversion& conversion, const Segment& segment,
                   uint64_t address) {
  const char kind = conversion.extension[0];
  if (Has("sSfFB", {&kind, 1})) {
    const size_t start = out.size();
    if (!AppendSymbol(out, segment, address, absl::ascii_isupper(kind), true, kind == 'B')) {
      AppendHexNumber(out, address);
    }
    const int64_t padding = conversion.width - static_cast<int64_t>(out.size() - start);
    if (padding > 0) out.insert(conversion.left ? out.size() : start, padding, ' ');
    return;
  }
  if (kind == 'e' && address >= uint64_t(-4095)) {
    const char* name = strerrorname_np(static_cast<int>(-address));
    return name != nullptr ? Append(out, "-{}", name) : Append(out, "-{}", -address);
  }
  Conversion hex = conversion;
  hex.letter = 'x';
  if (hex.width == Conversion::kUnset) std::tie(hex.width, hex.zeros) = std::pair(16, true);
  AppendInteger(out, hex, address);
}

void AppendPointee(std::string& out, const Conversion& conversion, std::string_view bytes) {
  const std::string_view extension = conversion.extension;
  const std::string_view flags = extension.substr(1);
  Bytes fixed{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), fixed.size()), fixed.begin());
  switch (extension[0]) {
    case 'h': {
      const size_t length = conversion.width == Conversion::kUnset ? 1 : conversion.width;
      const char* separator = Has(flags, "C") ? ":" : Has(flags, "D") ? "-" : " ";
      return AppendHexBytes(out, bytes.substr(0, std::min<size_t>(length, 64)),
                            Has(flags, "N") ? "" : separator);
    }
    case 'b':
      return (Has(flags, "l") ? AppendBitList : AppendBitmap)(out, bytes,
                                                              std::max(conversion.width, 0));
    case 'a':
      return Append(out, "0x{:016x}", ElementOf(bytes, {8, false}, 0));
    case 'M':
    case 'm':
      return AppendMac(out, fixed, extension);
    case 'U':
      return AppendUuid(out, fixed, flags);
    default:
      const bool capital = extension[0] == 'I';
      if (flags[0] == '4') return AppendIp4(out, fixed.data(), !capital, Has(flags, "hl"));
      if (flags[0] == '6') return AppendIp6(out, fixed.data(), capital, Has(flags, "c"));
      return AppendSocketAddress(out, fixed, capital, flags);
  }
}

void AppendKernelPlace(std::string& out, SymbolStyle style, const Segment& segment,
                       uint64_t address) {
  if (address == 0) {
    out += '0';
    return;
  }
  if (!AppendSymbol(out, segment, address, style.offset, style.offset)) {
    Append(out, "0x{:08x}", address);
  }
  if (style.address) Append(out, " <{:016x}>", address);
}

}  // namespace tracerd::inline tracefmt
