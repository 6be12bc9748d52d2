#include "lib/tracefmt/expression.h"

#include "lib/tracefmt/event_shape.h"
#include "lib/tracefmt/kernel_printf.h"

namespace tracerd::inline tracefmt {
namespace {

using Op = Expression::Op;

IntegerType Promoted(IntegerType type) { return type.bytes < 4 ? kIntType : type; }

// C's usual arithmetic conversions.
IntegerType CommonType(IntegerType left, IntegerType right) {
  left = Promoted(left);
  right = Promoted(right);
  if (left.bytes != right.bytes) return left.bytes > right.bytes ? left : right;
  return {left.bytes, left.is_signed && right.is_signed};
}

// Where C leaves the result undefined, it is 0.
uint64_t Apply(Op op, bool is_signed, uint64_t left, uint64_t right) {
  const auto signed_left = static_cast<int64_t>(left);
  const auto signed_right = static_cast<int64_t>(right);
  switch (op) {
    case Op::kAdd:
      return left + right;
    case Op::kSubtract:
      return left - right;
    case Op::kMultiply:
      return left * right;
    case Op::kDivide:
      if (right == 0) return 0;
      if (!is_signed) return left / right;
      return signed_right == -1 ? -left : signed_left / signed_right;
    case Op::kRemainder:
      if (right == 0) return 0;
      if (!is_signed) return left % right;
      return signed_right == -1 ? 0 : signed_left % signed_right;
    case Op::kShiftLeft:
      return right < 64 ? left << right : 0;
    case Op::kShiftRight:
      if (right >= 64) return 0;
      return is_signed ? signed_left >> right : left >> right;
    case Op::kAnd:
      return left & right;
    case Op::kOr:
      return left | right;
    case Op::kXor:
      return left ^ right;
    case Op::kEqual:
      return left == right;
    case Op::kNotEqual:
      return left != right;
    case Op::kLess:
      return is_signed ? signed_left < signed_right : left < right;
    case Op::kLessOrEqual:
      return is_signed ? signed_left <= signed_right : left <= right;
    case Op::kLogicalAnd:
      return left != 0 && right != 0;
    default:
      return left != 0 || right != 0;
  }
}

std::string_view UpToNul(std::string_view bytes) { return bytes.substr(0, bytes.find('\0')); }

// trace_print_flags_seq.
void AppendFlags(std::string& out, const Expression& table, uint64_t flags) {
  std::string_view delimiter;
  for (const auto& [mask, name] : table.symbols) {
    if (flags == 0) break;
    if ((flags & mask) != mask) continue;
    flags &= ~mask;
    out.append(std::exchange(delimiter, table.text)).append(name);
  }
  if (flags != 0) AppendHexNumber(out.append(delimiter), flags);
}

// trace_print_symbols_seq, which also takes an empty name for no match.
void AppendSymbolic(std::string& out, const Expression& table, uint64_t value) {
  const auto symbol = std::ranges::find(table.symbols, value, &Expression::Symbol::value);
  if (symbol == table.symbols.end() || symbol->name.empty()) return AppendHexNumber(out, value);
  out += symbol->name;
}

// trace_print_array_seq.
void AppendHexArray(std::string& out, std::string_view bytes, uint64_t count, IntegerType element) {
  out += '{';
  for (uint64_t i = 0; i < std::min(count, bytes.size() / element.bytes); ++i) {
    if (i > 0) out += ',';
    AppendHexNumber(out, ElementOf(bytes, element, i));
  }
  out += '}';
}

}  // namespace

Expression Expression::Constant(uint64_t value, IntegerType type) {
  return {.type = type, .value = type.Convert(value)};
}

Expression Expression::Make(Op op, Kind kind, IntegerType type, std::vector<Expression> operands) {
  Expression result{.op = op, .kind = kind, .type = type, .operands = std::move(operands)};
  for (const Expression& operand : result.operands) {
    result.nodes += operand.nodes;
    if (result.unknown.empty()) result.unknown = operand.unknown;
    if (operand.column == kNoField || operand.column == result.column) continue;
    result.column = result.column == kNoField ? operand.column : kManyFields;
  }
  return result;
}

Expression Expression::Cast(Expression operand, IntegerType type) {
  operand.opaque_pointer = false;
  if (operand.type == type) return operand;
  if (operand.is_number()) return Constant(operand.value, type);
  return Make(kCast, kInteger, type, {std::move(operand)});
}

Expression Expression::Binary(Op op, Expression left, Expression right) {
  const bool is_shift = op == kShiftLeft || op == kShiftRight;
  const IntegerType common = is_shift ? Promoted(left.type) : CommonType(left.type, right.type);
  const IntegerType type = op >= kEqual ? kIntType : common;
  left = Cast(std::move(left), common);
  if (!is_shift) right = Cast(std::move(right), common);
  if (left.is_number() && right.is_number()) {
    return Constant(Apply(op, common.is_signed, left.value, right.value), type);
  }
  return Make(op, kInteger, type, {std::move(left), std::move(right)});
}

Expression Expression::Conditional(Expression test, Expression if_true, Expression if_false) {
  const Kind kind = if_true.kind == if_false.kind ? if_true.kind : kText;
  IntegerType type = if_true.type;
  if (kind == kInteger) {
    type = CommonType(type, if_false.type);
    if_true = Cast(std::move(if_true), type);
    if_false = Cast(std::move(if_false), type);
  }
  if (test.is_number()) return test.value != 0 ? std::move(if_true) : std::move(if_false);
  return Make(kConditional, kind, type, {std::move(test), std::move(if_true), std::move(if_false)});
}

uint64_t Expression::Integer(RowRef at) const {
  switch (op) {
    case kConstant:
      return value;
    case kField:
      return type.Convert(at.rows.value(at.row, column));
    case kConditional:
      return operands[operands[0].Integer(at) != 0 ? 1 : 2].Integer(at);
    case kCast:
      return type.Convert(operands[0].Integer(at));
    case kElement:
      return ElementOf(operands[0].Array(at), type, operands[1].Integer(at));
    case kLength:
      return operands[0].Array(at).size();
    case kStringLength:
      return UpToNul(operands[0].Array(at)).size();
    default:
      return type.Convert(
          Apply(op, operands[0].type.is_signed, operands[0].Integer(at), operands[1].Integer(at)));
  }
}

std::string_view Expression::Array(RowRef at) const {
  switch (op) {
    case kField:
      return at.rows.text(at.row, column);
    case kConditional:
      return operands[operands[0].Integer(at) != 0 ? 1 : 2].Array(at);
    case kBytesOfField:
      return {reinterpret_cast<const char*>(at.rows.column(column) + at.row), type.bytes};
    case kSlice: {
      const std::string_view bytes = operands[0].Array(at);
      return bytes.substr(std::min<uint64_t>(operands[1].Integer(at), bytes.size()));
    }
    default:
      return text;
  }
}

void Expression::AppendText(std::string& out, RowRef at) const {
  if (op == kConditional) {
    return operands[operands[0].Integer(at) != 0 ? 1 : 2].AppendText(out, at);
  }
  if (kind == kArray) {
    out += UpToNul(Array(at));
    return;
  }
  if (kind == kInteger) {
    const uint64_t address = Integer(at);
    const std::string* constant = at.rows.segment.kernel_string(address);
    if (constant == nullptr && address != 0) return AppendHexNumber(out, address);
    out += constant != nullptr ? std::string_view(*constant) : "(null)";
    return;
  }
  switch (op) {
    case kFlags:
      return AppendFlags(out, *this, operands[0].Integer(at));
    case kSymbolic:
      return AppendSymbolic(out, *this, operands[0].Integer(at));
    case kHex:
    case kHexString:
      return AppendHexBytes(out, operands[0].Array(at).substr(0, operands[1].Integer(at)),
                            op == kHex ? " " : "");
    case kHexArray:
      return AppendHexArray(out, operands[0].Array(at), operands[1].Integer(at), type);
    default: {
      const std::string_view bytes = operands[0].Array(at);
      return AppendBitmap(out, bytes, 8 * bytes.size());
    }
  }
}

}  // namespace tracerd::inline tracefmt
