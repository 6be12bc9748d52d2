// The kernel's integer types by name, as they are on its 64-bit architectures.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tracerd::inline tracefmt {

struct IntegerType {
  uint8_t bytes = 8;
  bool is_signed = false;

  // `value` converted to this type, and widened to 64 bits again.
  uint64_t Convert(uint64_t value) const {
    const unsigned spare_bits = 64 - 8 * bytes;
    value <<= spare_bits;
    return is_signed ? static_cast<int64_t>(value) >> spare_bits : value >> spare_bits;
  }
  bool operator==(const IntegerType&) const = default;
};

// "unsigned long", "const u32", "pid_t", "enum x". Nothing for a pointer or an unknown name.
std::optional<IntegerType> FindIntegerType(std::string_view name);

}  // namespace tracerd::inline tracefmt
