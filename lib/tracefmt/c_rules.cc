#include "lib/tracefmt/c_rules.h"

#include <algorithm>

namespace tracerd::inline tracefmt::c_rules {
namespace {

using E = Expression;

constexpr BinaryOperator kBinaryOperators[] = {
    {"||", 1, E::kLogicalOr},
    {"&&", 2, E::kLogicalAnd},
    {"|", 3, E::kOr},
    {"^", 4, E::kXor},
    {"&", 5, E::kAnd},
    {"==", 6, E::kEqual},
    {"!=", 6, E::kNotEqual},
    {"<", 7, E::kLess},
    {"<=", 7, E::kLessOrEqual},
    {">", 7, E::kLess, true},
    {">=", 7, E::kLessOrEqual, true},
    {"<<", 8, E::kShiftLeft},
    {">>", 8, E::kShiftRight},
    {"+", 9, E::kAdd},
    {"-", 9, E::kSubtract},
    {"*", 10, E::kMultiply},
    {"/", 10, E::kDivide},
    {"%", 10, E::kRemainder},
};

StatusOr<E> Slice(E array, E index) {
  if (array.kind != E::kArray || index.kind != E::kInteger || array.opaque_pointer) {
    return Unsupported("it follows a pointer");
  }
  const IntegerType element = array.type;
  E offset =
      E::Binary(E::kMultiply, std::move(index), E::Constant(element.bytes, kUnsignedLongType));
  return E::Make(E::kSlice, E::kArray, element, {std::move(array), std::move(offset)});
}

StatusOr<E> AddressOf(E value) {
  if (value.kind == E::kArray) return value;
  if (value.op == E::kElement) return Slice(value.operands[0], value.operands[1]);
  if (value.op != E::kField) return Unsupported("it takes an address");
  value.op = E::kBytesOfField;
  value.kind = E::kArray;
  return value;
}

}  // namespace

const BinaryOperator* FindBinaryOperator(std::string_view spelling) {
  const auto* found = std::ranges::find(kBinaryOperators, spelling, &BinaryOperator::spelling);
  return found == std::end(kBinaryOperators) ? nullptr : found;
}

// An array stands for its address, which is never null.
StatusOr<E> AsTest(E value) {
  if (value.kind == E::kInteger) return value;
  if (value.kind == E::kArray) return E::Constant(1, kIntType);
  return Unsupported("it tests text");
}

StatusOr<E> Element(E array, E index) {
  if (array.kind != E::kArray || index.kind != E::kInteger || array.opaque_pointer) {
    return Unsupported("it follows a pointer");
  }
  const IntegerType element = array.type;
  return E::Make(E::kElement, E::kInteger, element, {std::move(array), std::move(index)});
}

StatusOr<E> ApplyUnary(char op, E value) {
  if (op == '&') return AddressOf(std::move(value));
  if (op == '*') return Element(std::move(value), Zero());
  if (op == '!') {
    ASSIGN_OR_RETURN(value, AsTest(std::move(value)));
    return E::Binary(E::kEqual, std::move(value), Zero());
  }
  if (value.kind != E::kInteger) return Unsupported("it applies {} to an array", op);
  if (op == '~') return E::Binary(E::kXor, std::move(value), E::Constant(UINT64_MAX, kIntType));
  return E::Binary(op == '-' ? E::kSubtract : E::kAdd, Zero(), std::move(value));
}

StatusOr<E> Convert(E value, const TypeName& type) {
  if (type.is_pointer && value.kind == E::kText) return value;
  if (type.is_pointer && value.kind == E::kArray) {
    // Wrapped, since the size of a field's own bytes follows from its type.
    value = E::Make(E::kSlice, E::kArray, type.integer.value_or(kByteType), {value, Zero()});
    value.opaque_pointer = !type.integer;
    return value;
  }
  if (value.kind != E::kInteger) return Unsupported("it converts an array to a number");
  if (type.is_pointer) {
    value = E::Cast(std::move(value), kUnsignedLongType);
    value.opaque_pointer = !type.integer || type.integer->bytes != 1;
    return value;
  }
  if (!type.integer) return Unsupported("it converts to a struct");
  if (type.is_bool) return E::Binary(E::kNotEqual, std::move(value), Zero());
  return E::Cast(std::move(value), *type.integer);
}

StatusOr<E> Combine(const BinaryOperator& binary, E left, E right) {
  if (binary.op == E::kAdd && left.kind == E::kArray) return Slice(std::move(left), right);
  if (binary.op == E::kLogicalAnd || binary.op == E::kLogicalOr) {
    ASSIGN_OR_RETURN(left, AsTest(std::move(left)));
    ASSIGN_OR_RETURN(right, AsTest(std::move(right)));
  }
  if (left.kind != E::kInteger || right.kind != E::kInteger) {
    return Unsupported("it applies {} to an array", binary.spelling);
  }
  const bool scales = (binary.op == E::kAdd || binary.op == E::kSubtract) &&
                      (left.opaque_pointer || right.opaque_pointer);
  if (scales && left.unknown.empty()) left.unknown = "the size of a struct";
  if (binary.swaps_operands) std::swap(left, right);
  return E::Binary(binary.op, std::move(left), std::move(right));
}

}  // namespace tracerd::inline tracefmt::c_rules
