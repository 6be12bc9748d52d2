// An argument of a print format: a typed C expression over the fields of one row.
#pragma once

#include <string>
#include <vector>

#include "lib/stream/segment.h"
#include "lib/tracefmt/c_types.h"

namespace tracerd::inline tracefmt {

inline constexpr IntegerType kIntType{4, true};
inline constexpr IntegerType kByteType{1, false};
inline constexpr IntegerType kUnsignedLongType{8, false};
inline constexpr int kManyFields = -2;

struct RowRef {
  const Rows& rows;
  size_t row;
};

struct Expression {
  // kText is the result of a helper such as __print_flags. It can only be printed.
  enum Kind { kInteger, kArray, kText };
  // clang-format off
  enum Op {
    kConstant, kField, kConditional,
    // Integers.
    kCast, kElement, kLength, kStringLength,
    kAdd, kSubtract, kMultiply, kDivide, kRemainder, kShiftLeft, kShiftRight,
    kAnd, kOr, kXor, kEqual, kNotEqual, kLess, kLessOrEqual, kLogicalAnd, kLogicalOr,
    // Arrays.
    kBytesOfField, kSlice,
    // Text.
    kFlags, kSymbolic, kHex, kHexString, kHexArray, kBitmask,
  };
  // clang-format on
  struct Symbol {
    uint64_t value;
    std::string name;
  };

  static Expression Constant(uint64_t value, IntegerType type);
  // These apply C's conversions. The operands are integers.
  static Expression Cast(Expression operand, IntegerType type);
  static Expression Binary(Op op, Expression left, Expression right);
  static Expression Conditional(Expression test, Expression if_true, Expression if_false);
  // Builds a node, derives its properties from the operands, and folds integer constants.
  static Expression Make(Op op, Kind kind, IntegerType type, std::vector<Expression> operands);

  bool is_number() const { return op == kConstant && kind == kInteger && unknown.empty(); }

  uint64_t Integer(RowRef at) const;
  std::string_view Array(RowRef at) const;
  // What %s prints for an expression of any kind, not yet escaped.
  void AppendText(std::string& out, RowRef at) const;

  Op op = kConstant;
  Kind kind = kInteger;
  // The type of an integer, or of an array's elements.
  IntegerType type = kIntType;
  // A constant integer.
  uint64_t value = 0;
  // A constant array, or the delimiter of flags.
  std::string text;
  std::vector<Symbol> symbols;
  std::vector<Expression> operands;

  // The one field that the result depends on; else kNoField or kManyFields.
  int column = kNoField;
  // The value points to a type of unknown size, so pointer arithmetic is impossible.
  bool opaque_pointer = false;
  // A name in the expression whose value only the kernel knows; empty if there is none.
  std::string unknown;
  size_t nodes = 1;
};

}  // namespace tracerd::inline tracefmt
