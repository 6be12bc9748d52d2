#include "lib/binary/cfi_expression.h"

#include <dwarf.h>

#include <utility>
#include <vector>

namespace tracerd::inline binary {
namespace {

// A RuleValue in the making. Without a base it is the constant `addend`.
struct Term {
  uint8_t base = kNoRegister;
  bool load = false;
  uint64_t offset = 0;
  uint64_t addend = 0;

  bool constant() const { return base == kNoRegister; }
  bool Dereference() {
    if (constant() || load) return false;
    load = true;
    offset = std::exchange(addend, 0);
    return true;
  }
};

std::optional<uint64_t> Fold(uint8_t operation, uint64_t left, uint64_t right) {
  switch (operation) {
    case DW_OP_and:
      return left & right;
    case DW_OP_mul:
      return left * right;
    case DW_OP_shl:
      return right < 64 ? left << right : 0;
    case DW_OP_ge:
      return static_cast<int64_t>(left) >= static_cast<int64_t>(right);
    default:
      return std::nullopt;
  }
}

bool Combine(uint8_t operation, Term& left, Term right) {
  if (operation == DW_OP_plus && left.constant()) std::swap(left, right);
  if (!right.constant()) return false;
  if (operation == DW_OP_plus || operation == DW_OP_minus) {
    left.addend += operation == DW_OP_plus ? right.addend : 0 - right.addend;
    return true;
  }
  const std::optional<uint64_t> result = Fold(operation, left.addend, right.addend);
  left.addend = result.value_or(0);
  return left.constant() && result;
}

bool PushRegister(uint64_t number, uint64_t offset, const ExpressionContext& context,
                  std::vector<Term>& stack) {
  if (number >= kRegisterCount) return false;
  if (number == context.program_counter && context.address_matters) *context.address_matters = true;
  stack.push_back(number == context.program_counter
                      ? Term{.addend = context.address + offset}
                      : Term{.base = static_cast<uint8_t>(number), .addend = offset});
  return true;
}

bool Apply(const Dwarf_Op& operation, const ExpressionContext& context, std::vector<Term>& stack) {
  const uint8_t code = operation.atom;
  if (code >= DW_OP_breg0 && code <= DW_OP_breg31) {
    return PushRegister(code - DW_OP_breg0, operation.number, context, stack);
  }
  if (code == DW_OP_bregx) return PushRegister(operation.number, operation.number2, context, stack);
  if (code >= DW_OP_lit0 && code <= DW_OP_lit31) {
    stack.push_back({.addend = static_cast<uint64_t>(code - DW_OP_lit0)});
  } else if (code >= DW_OP_const1u && code <= DW_OP_consts) {
    stack.push_back({.addend = operation.number});
  } else if (code == DW_OP_call_frame_cfa) {
    stack.push_back({.base = RuleValue::kFrameAddress});
  } else if (stack.empty()) {
    return false;
  } else if (code == DW_OP_plus_uconst) {
    stack.back().addend += operation.number;
  } else if (code == DW_OP_deref) {
    return stack.back().Dereference();
  } else {
    const Term right = stack.back();
    stack.pop_back();
    return code == DW_OP_drop || (!stack.empty() && Combine(code, stack.back(), right));
  }
  return true;
}

std::optional<RuleValue> Reduce(std::span<const Dwarf_Op> operations,
                                const ExpressionContext& context, bool dereference) {
  std::vector<Term> stack;
  for (const Dwarf_Op& operation : operations) {
    if (!Apply(operation, context, stack)) return std::nullopt;
  }
  if (stack.empty() || stack.back().constant()) return std::nullopt;
  Term& term = stack.back();
  if (dereference && !term.Dereference()) return std::nullopt;
  const auto offset = static_cast<int64_t>(term.load ? term.offset : term.addend);
  const auto addend = static_cast<int64_t>(term.load ? term.addend : 0);
  if (!std::in_range<int32_t>(offset) || !std::in_range<int32_t>(addend)) return std::nullopt;
  return RuleValue{term.base, term.load, static_cast<int32_t>(offset),
                   static_cast<int32_t>(addend)};
}

}  // namespace

std::optional<RuleValue> ReduceValue(std::span<const Dwarf_Op> operations,
                                     const ExpressionContext& context) {
  return Reduce(operations, context, /*dereference=*/false);
}

std::optional<RuleValue> ReduceLocation(std::span<const Dwarf_Op> operations,
                                        const ExpressionContext& context) {
  if (operations.size() == 1 && operations[0].atom == DW_OP_regx) {
    if (operations[0].number >= kRegisterCount) return std::nullopt;
    return RuleValue::Of(static_cast<uint8_t>(operations[0].number), 0);
  }
  if (!operations.empty() && operations.back().atom == DW_OP_stack_value) {
    return ReduceValue(operations.first(operations.size() - 1), context);
  }
  return Reduce(operations, context, /*dereference=*/true);
}

}  // namespace tracerd::inline binary
