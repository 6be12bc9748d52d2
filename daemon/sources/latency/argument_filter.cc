#include "daemon/sources/latency/argument_filter.h"

#include <algorithm>

namespace tracerd::sources::latency {
namespace {

static_assert(FilterTest::kAccept == -1 && FilterTest::kReject == -2);
static_assert(int{FilterTest::kEqual} == CALL_EQUAL && int{FilterTest::kLess} == CALL_LESS &&
              int{FilterTest::kGreater} == CALL_GREATER &&
              int{FilterTest::kBitAnd} == CALL_BIT_AND);

RegisterType CommonParameter(std::span<const PlannedFunction> functions, size_t index) {
  const auto parameter = [&](const PlannedFunction& function) {
    return index < function.parameters.size() ? function.parameters[index] : RegisterType{};
  };
  RegisterType common = parameter(functions.front());
  for (const PlannedFunction& function : functions) {
    const RegisterType other = parameter(function);
    if (other.size != common.size || other.is_signed != common.is_signed) return {};
    if (other.name != common.name) common.name.clear();
  }
  return common;
}

}  // namespace

StatusOr<ArgumentFilter> ArgumentFilter::Parse(std::string_view expression,
                                               std::span<const PlannedFunction> functions) {
  ArgumentFilter result;
  if (Trim(expression).empty()) return result;
  std::vector<EventField> fields;
  for (uint32_t i = 0; i < CALL_ARGUMENTS; ++i) {
    const auto add = [&](std::string name, uint32_t size, bool is_signed) {
      fields.push_back(
          {.name = std::move(name), .offset = 8 * i, .size = size, .is_signed = is_signed});
    };
    const RegisterType type = CommonParameter(functions, i);
    if (!type.name.empty()) add(type.name, type.size, type.is_signed);
    add(fmt::format("arg{}", i + 1), type.size, type.is_signed);
    add(fmt::format("arg{}_32", i + 1), 4, true);
  }
  ASSIGN_OR_RETURN(result.filter_, Filter::Parse(expression, fields));
  const std::vector<FilterTest>& tests = result.filter_.tests();
  if (std::ranges::any_of(tests,
                          [](const FilterTest& t) { return t.subject != FilterTest::kField; })) {
    return Invalid(
        "this filter can test only arguments, arg1 to arg{}: choose tasks and CPUs with "
        "the target",
        CALL_ARGUMENTS);
  }
  if (tests.size() > CALL_MAX_TESTS) {
    return Invalid("the filter has {} comparisons, and the limit is {}", tests.size(),
                   CALL_MAX_TESTS);
  }
  return result;
}

bool ArgumentFilter::Matches(const CallArguments& arguments) const {
  return filter_.Matches({reinterpret_cast<const char*>(arguments.data()), sizeof(arguments)}, 0,
                         "");
}

std::vector<call_test> ArgumentFilter::KernelTests() const {
  std::vector<call_test> result;
  for (const FilterTest& test : filter_.tests()) {
    const uint32_t shift = 64 - 8 * test.field.size;
    const bool flips = test.field.is_signed && test.op != FilterTest::kBitAnd;
    const uint64_t sign = flips ? uint64_t{1} << 63 : 0;
    result.push_back({.number = test.number << shift ^ sign,
                      .sign = sign,
                      .shift = shift,
                      .argument = test.field.offset / 8,
                      .op = static_cast<uint32_t>(test.op),
                      .if_true = test.if_true,
                      .if_false = test.if_false});
  }
  return result;
}

}  // namespace tracerd::sources::latency
