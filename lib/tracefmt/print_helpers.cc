#include "lib/tracefmt/print_helpers.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline tracefmt {
namespace {

using E = Expression;

// One letter for each argument: a for an array, i for an integer, n for a constant, t for text.
std::string Signature(const std::vector<E>& arguments) {
  std::string signature;
  for (const E& argument : arguments)
    signature += argument.is_number() ? 'n' : "iat"[argument.kind];
  return signature;
}

bool Fits(std::string_view signature, std::string_view wanted) {
  return std::ranges::equal(signature, wanted, [](char have, char want) {
    return have == want || (have == 'n' && want == 'i');
  });
}

E Number(uint64_t value) { return E::Constant(value, kUnsignedLongType); }
E Length(const E& array) { return E::Make(E::kLength, E::kInteger, {4, false}, {array}); }

StatusOr<E> HexArray(E array, E count, uint64_t element_bytes) {
  if (!std::has_single_bit(element_bytes) || element_bytes > 8) {
    return Unsupported("array elements of {} bytes", element_bytes);
  }
  return E::Make(E::kHexArray, E::kText, {static_cast<uint8_t>(element_bytes), false},
                 {std::move(array), std::move(count)});
}

// The bytes of `value`, read from the other end.
E Swapped(const E& value, uint8_t bytes) {
  E result = Number(0);
  for (uint64_t i = 0; i < bytes; ++i) {
    E byte = E::Cast(E::Binary(E::kShiftRight, value, Number(8 * i)), kByteType);
    result = E::Binary(E::kOr, E::Binary(E::kShiftLeft, result, Number(8)), std::move(byte));
  }
  return E::Cast(std::move(result), {bytes, false});
}

}  // namespace

StatusOr<Expression> CallHelper(std::string_view name, std::vector<Expression> arguments,
                                uint64_t hz) {
  const std::string signature = Signature(arguments);
  const auto is = [&](std::string_view names, std::string_view wanted) {
    return Fits(signature, wanted) && std::ranges::count(Words(names), name) > 0;
  };

  if (is("__get_str __get_rel_str __get_dynamic_array __get_rel_dynamic_array __get_sockaddr "
         "__get_rel_sockaddr",
         "a")) {
    arguments[0].type = kByteType;
    return std::move(arguments[0]);
  }
  if (is("__get_dynamic_array_len __get_rel_dynamic_array_len", "a")) return Length(arguments[0]);
  if (is("strlen", "a")) {
    return E::Make(E::kStringLength, E::kInteger, kUnsignedLongType, std::move(arguments));
  }
  if (is("__get_bitmask __get_rel_bitmask __get_cpumask __get_rel_cpumask", "a")) {
    return E::Make(E::kBitmask, E::kText, kByteType, std::move(arguments));
  }
  if (is("__print_hex", "ai")) return E::Make(E::kHex, E::kText, kByteType, std::move(arguments));
  if (is("__print_hex_str", "ai")) {
    return E::Make(E::kHexString, E::kText, kByteType, std::move(arguments));
  }
  if (is("__print_array", "ain")) return HexArray(arguments[0], arguments[1], arguments[2].value);
  if (is("__print_dynamic_array", "an")) {
    return HexArray(arguments[0], Number(UINT64_MAX), arguments[1].value);
  }
  if (is("__print_ns_to_secs", "i")) return E::Binary(E::kDivide, arguments[0], Number(kSecond));
  if (is("__print_ns_without_secs", "i")) {
    return E::Binary(E::kRemainder, arguments[0], Number(kSecond));
  }
  if (is("__builtin_expect", "in")) return std::move(arguments[0]);
  // Only an optimisation depends on it, and either branch gives the same value.
  if (is("__builtin_constant_p", "i")) return E::Constant(0, kIntType);
  if (is("__fswab16 __builtin_bswap16", "i")) return Swapped(arguments[0], 2);
  if (is("__fswab32 __builtin_bswap32", "i")) return Swapped(arguments[0], 4);
  if (is("__fswab64 __builtin_bswap64", "i")) return Swapped(arguments[0], 8);
  if (is("jiffies_to_msecs", "i") && hz != 0) {
    E scaled = E::Binary(E::kMultiply, arguments[0], Number(1000));
    E rounded_up = E::Binary(E::kAdd, std::move(scaled), Number(hz - 1));
    return E::Cast(E::Binary(E::kDivide, std::move(rounded_up), Number(hz)), {4, false});
  }
  return Unsupported("it calls {}", name);
}

}  // namespace tracerd::inline tracefmt
