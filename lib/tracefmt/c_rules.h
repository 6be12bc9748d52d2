// Applies C's operators and casts to Expressions. An unsupported combination is an error.
#pragma once

#include <optional>

#include "lib/base/status.h"
#include "lib/tracefmt/expression.h"

namespace tracerd::inline tracefmt::c_rules {

struct BinaryOperator {
  std::string_view spelling;
  int precedence;
  Expression::Op op;
  bool swaps_operands = false;
};

struct TypeName {
  // The type of the value, or of what the pointer points to; nullopt for a struct.
  std::optional<IntegerType> integer;
  bool is_pointer = false;
  bool is_bool = false;
};

// Null if there is none.
const BinaryOperator* FindBinaryOperator(std::string_view spelling);

inline Expression Zero() { return Expression::Constant(0, kIntType); }

// Converts `value` for use as a condition.
StatusOr<Expression> AsTest(Expression value);
StatusOr<Expression> Element(Expression array, Expression index);
// `op` is one of - + ~ ! & *.
StatusOr<Expression> ApplyUnary(char op, Expression value);
// A cast.
StatusOr<Expression> Convert(Expression value, const TypeName& type);
StatusOr<Expression> Combine(const BinaryOperator& binary, Expression left, Expression right);

}  // namespace tracerd::inline tracefmt::c_rules
