// Compiles a filter expression into tests that jump forward. It accepts what parse_pred does.
#include <algorithm>
#include <bit>
#include <cctype>

#include "lib/base/text.h"
#include "lib/tracefmt/filter.h"

namespace tracerd::inline tracefmt {
namespace {

constexpr int kDeepestNesting = 100;
// MAX_FILTER_STR_VAL, less its NUL.
constexpr size_t kMaxTextBytes = 255;

// The jumps out of a part of the expression that have no target yet.
struct Exits {
  struct Jump {
    size_t test;
    int FilterTest::* target;
  };
  std::vector<Jump> if_true;
  std::vector<Jump> if_false;
};

// As kstrtoull with base 0.
std::optional<uint64_t> ParseCNumber(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X")) return ParseInteger<uint64_t>(text, 16);
  return ParseInteger<uint64_t>(text, text.starts_with('0') ? 8 : 10);
}

// A syscall's argument is its whole register, however narrow its declared type.
bool IsIntInRegister(const EventField& field) {
  std::string_view type = field.c_type;
  if (type.starts_with("const ")) type.remove_prefix(std::string_view("const ").size());
  return field.size == 8 && (type == "int" || type == "pid_t" || type == "clockid_t");
}

// What to write in place of a negative number, which the kernel refuses for an unsigned field.
std::string AdviseOnNegative(const FilterTest& test, uint64_t value) {
  const EventField& field = test.field;
  if (!IsIntInRegister(field)) {
    const uint32_t spare_bits = 64 - 8 * field.size;
    return fmt::format("the kernel holds {} as unsigned: write {:#x}", field.name,
                       value << spare_bits >> spare_bits);
  }
  // Callers differ in whether they extend the sign into the upper half.
  const bool excludes = test.op == FilterTest::kNotEqual;
  return fmt::format(
      "the kernel holds {0} as an unsigned register, with or without its sign extended: write "
      "({0} {1} {3:#x} {2} {0} {1} {4:#x})",
      field.name, excludes ? "!=" : "==", excludes ? "&&" : "||", static_cast<uint32_t>(value),
      value);
}

class Parser {
 public:
  Parser(std::string_view text, std::span<const EventField> fields)
      : text_(text), fields_(fields) {}

  StatusOr<std::vector<FilterTest>> Parse() {
    ASSIGN_OR_RETURN(const Exits exits, ParseOr(0));
    if (Take(")")) return Error(at_ - 1, "this ')' has no '('");
    if (at_ < text_.size()) return Error(at_, "expected && or ||");
    Aim(exits.if_true, FilterTest::kAccept);
    Aim(exits.if_false, FilterTest::kReject);
    return std::move(tests_);
  }

 private:
  StatusOr<Exits> ParseOr(int depth) {
    ASSIGN_OR_RETURN(Exits exits, ParseAnd(depth));
    while (Take("||")) {
      Aim(exits.if_false, static_cast<int>(tests_.size()));
      ASSIGN_OR_RETURN(Exits right, ParseAnd(depth));
      exits.if_true.insert(exits.if_true.end(), right.if_true.begin(), right.if_true.end());
      exits.if_false = std::move(right.if_false);
    }
    return exits;
  }

  StatusOr<Exits> ParseAnd(int depth) {
    ASSIGN_OR_RETURN(Exits exits, ParseTerm(depth));
    while (Take("&&")) {
      Aim(exits.if_true, static_cast<int>(tests_.size()));
      ASSIGN_OR_RETURN(Exits right, ParseTerm(depth));
      exits.if_false.insert(exits.if_false.end(), right.if_false.begin(), right.if_false.end());
      exits.if_true = std::move(right.if_true);
    }
    return exits;
  }

  StatusOr<Exits> ParseTerm(int depth) {
    if (depth > kDeepestNesting) return Error(at_, "the filter is nested too deeply");
    if (Take("!")) {
      ASSIGN_OR_RETURN(Exits exits, ParseTerm(depth + 1));
      std::swap(exits.if_true, exits.if_false);
      return exits;
    }
    if (Take("(")) {
      const size_t open = at_ - 1;
      ASSIGN_OR_RETURN(Exits exits, ParseOr(depth + 1));
      if (Take(")")) return exits;
      return at_ < text_.size() ? Error(at_, "expected &&, || or ')'")
                                : Error(open, "this '(' is never closed");
    }
    FilterTest test;
    RETURN_IF_ERROR(ParseSubject(test));
    RETURN_IF_ERROR(ParseOperator(test));
    RETURN_IF_ERROR(test.field.is_text ? ParseText(test) : ParseNumber(test));
    tests_.push_back(std::move(test));
    return Exits{{{tests_.size() - 1, &FilterTest::if_true}},
                 {{tests_.size() - 1, &FilterTest::if_false}}};
  }

  Status ParseSubject(FilterTest& test) {
    const size_t start = at_;
    const std::string_view name = TakeWord();
    if (name.empty()) return Error(start, "expected the name of a field");
    const auto found = std::ranges::find(fields_, name, &EventField::name);
    if (found != fields_.end()) {
      test.field = *found;
    } else if (name == "cpu" || name == "CPU" || name == "common_cpu") {
      test.subject = FilterTest::kCpu;
      test.field = {.name = "cpu", .size = 4, .is_signed = true};
    } else if (name == "comm" || name == "COMM" || name == "common_comm") {
      test.subject = FilterTest::kComm;
      test.field = {.name = "comm", .layout = EventField::kArray, .is_text = true};
    } else {
      return NotFound("{}", PointAt(text_, start, DescribeUnknown(name)));
    }
    if ((test.field.is_text && test.field.is_pointer) || text_.substr(at_).starts_with('.')) {
      return Unsupported("{}", PointAt(text_, start,
                                       "only the kernel can follow a pointer or name "
                                       "an address, which takes scope host"));
    }
    if (test.field.layout == EventField::kInteger || test.field.is_text) return OkStatus();
    // filter_assign_type takes any array of chars for text, and a short array for a number.
    if (test.field.c_type.find("char") != std::string::npos) {
      test.field.is_text = true;
    } else if (test.field.layout == EventField::kArray && test.field.size <= 8 &&
               std::has_single_bit(test.field.size)) {
      test.field.layout = EventField::kInteger;
    } else {
      return Error(start, fmt::format("{} is an array, which cannot be compared", name));
    }
    return OkStatus();
  }

  std::string DescribeUnknown(std::string_view name) const {
    // These are columns of the output, so they are the likeliest names to be tried.
    if ((name == "pid" || name == "tid") &&
        std::ranges::count(fields_, "common_pid", &EventField::name) != 0) {
      return fmt::format("there is no field '{}'; the thread's id is common_pid", name);
    }
    std::vector<std::string> names;
    for (const EventField& field : fields_) {
      if (!field.name.starts_with("common_") || field.name == "common_pid") {
        names.push_back(field.name);
      }
    }
    const std::string hint = DidYouMean(name, names);
    return fmt::format("there is no field '{}'{}", name,
                       hint.empty() ? fmt::format("; there are {}", fmt::join(names, ", ")) : hint);
  }

  Status ParseOperator(FilterTest& test) {
    static constexpr std::pair<std::string_view, FilterTest::Operator> kOperators[] = {
        {"==", FilterTest::kEqual},        {"!=", FilterTest::kNotEqual},
        {"<=", FilterTest::kLessEqual},    {"<", FilterTest::kLess},
        {">=", FilterTest::kGreaterEqual}, {">", FilterTest::kGreater},
        {"&", FilterTest::kBitAnd},        {"~", FilterTest::kGlob}};
    SkipSpace();
    const size_t start = at_;
    const auto* found =
        std::ranges::find_if(kOperators, [&](const auto& entry) { return Take(entry.first); });
    if (found == std::end(kOperators) || text_.substr(start).starts_with("&&")) {
      return Error(start, "expected one of == != < <= > >= & ~");
    }
    test.op = found->second;
    const bool is_equality = test.op == FilterTest::kEqual || test.op == FilterTest::kNotEqual;
    if (!is_equality && test.field.is_text != (test.op == FilterTest::kGlob)) {
      return Error(start, test.field.is_text
                              ? fmt::format("{} is text: use ==, != or ~", test.field.name)
                              : fmt::format("{} is a number, and ~ is for text", test.field.name));
    }
    SkipSpace();
    return OkStatus();
  }

  Status ParseText(FilterTest& test) {
    const size_t start = at_;
    if (!Take("\"") && !Take("'")) {
      return Error(start, fmt::format("{} is text: expected a value in quotes", test.field.name));
    }
    const size_t end = text_.find(text_[start], at_);
    if (end == std::string_view::npos) return Error(start, "this quote is never closed");
    if (end - at_ > kMaxTextBytes) {
      return Error(start, fmt::format("the text is longer than {} bytes", kMaxTextBytes));
    }
    test.text = text_.substr(at_, end - at_);
    test.text_position = at_;
    at_ = end + 1;
    return OkStatus();
  }

  Status ParseNumber(FilterTest& test) {
    const size_t start = at_;
    const bool negative = Take("-");
    const std::optional<uint64_t> magnitude = ParseCNumber(TakeWord());
    const EventField& field = test.field;
    if (!magnitude) return Error(start, fmt::format("{} is a number: expected one", field.name));
    if (negative && !field.is_signed) return Error(start, AdviseOnNegative(test, 0 - *magnitude));
    if (field.is_signed && *magnitude > uint64_t{INT64_MAX} + (negative ? 1 : 0)) {
      return Error(start, "the number is out of range");
    }
    const uint64_t value = negative ? 0 - *magnitude : *magnitude;
    const EventField narrowed{.size = field.size, .is_signed = field.is_signed};
    test.number = narrowed.Integer(reinterpret_cast<const char*>(&value));
    return OkStatus();
  }

  void SkipSpace() {
    while (at_ < text_.size() && (text_[at_] == ' ' || text_[at_] == '\t')) ++at_;
  }

  bool Take(std::string_view token) {
    SkipSpace();
    if (!text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  std::string_view TakeWord() {
    const size_t start = at_;
    while (at_ < text_.size() && IsWordCharacter(text_[at_])) {
      ++at_;
    }
    return text_.substr(start, at_ - start);
  }

  void Aim(const std::vector<Exits::Jump>& jumps, int target) {
    for (const Exits::Jump& jump : jumps) tests_[jump.test].*jump.target = target;
  }

  Status Error(size_t position, std::string_view problem) const {
    return Invalid("{}", PointAt(text_, position, problem));
  }

  const std::string_view text_;
  const std::span<const EventField> fields_;
  size_t at_ = 0;
  std::vector<FilterTest> tests_;
};

}  // namespace

StatusOr<Filter> Filter::Parse(std::string_view expression, std::span<const EventField> fields) {
  RETURN_IF_ERROR(CheckFilterText(expression));
  Filter filter;
  // "0" is how the kernel is told to have no filter.
  if (Trim(expression).empty() || Trim(expression) == "0") return filter;
  ASSIGN_OR_RETURN(filter.tests_, Parser(expression, fields).Parse());
  return filter;
}

StatusOr<Filter> Filter::Parse(std::string_view expression, const EventFormat& format) {
  std::vector<EventField> fields = format.fields;
  fields.insert(fields.end(), format.common_fields.begin(), format.common_fields.end());
  return Parse(expression, fields);
}

}  // namespace tracerd::inline tracefmt
