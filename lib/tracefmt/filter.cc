// Evaluates filters. filter_parser.cc compiles them.
#include "lib/tracefmt/filter.h"

#include <algorithm>
#include <cctype>

#include "lib/base/text.h"

namespace tracerd::inline tracefmt {
namespace {

// The kernel takes less than a page.
constexpr size_t kMaxFilterBytes = 4000;

// Matches one character against the start of `pattern`, as lib/glob.c does, and gives the length
// of what it used; 0 if it does not match.
size_t MatchOne(std::string_view pattern, unsigned char c) {
  if (pattern.front() == '?') return 1;
  if (pattern.front() == '\\')
    return pattern.size() > 1 && pattern[1] == static_cast<char>(c) ? 2 : 0;
  if (pattern.front() == '[') {
    const bool inverted = pattern.starts_with("[!");
    bool found = false;
    for (size_t i = inverted ? 2 : 1; i < pattern.size();) {
      const bool is_range =
          i + 2 < pattern.size() && pattern[i + 1] == '-' && pattern[i + 2] != ']';
      found |= static_cast<unsigned char>(pattern[i]) <= c &&
               c <= static_cast<unsigned char>(pattern[is_range ? i + 2 : i]);
      i += is_range ? 3 : 1;
      if (i < pattern.size() && pattern[i] == ']') return found != inverted ? i + 1 : 0;
    }
  }
  return pattern.front() == static_cast<char>(c) ? 1 : 0;
}

bool KernelGlobMatches(std::string_view pattern, std::string_view text) {
  size_t at = 0;
  size_t after_star = std::string_view::npos;
  size_t star_text = 0;
  for (size_t i = 0; i < text.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      after_star = ++at;
      star_text = i;
    } else if (const size_t used =
                   at < pattern.size() ? MatchOne(pattern.substr(at), text[i]) : 0) {
      at += used;
      ++i;
    } else if (after_star != std::string_view::npos) {
      at = after_star;
      i = ++star_text;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

}  // namespace

bool FilterTest::Holds(uint64_t value) const {
  const std::strong_ordering order =
      field.is_signed ? static_cast<int64_t>(value) <=> static_cast<int64_t>(number)
                      : value <=> number;
  switch (op) {
    case kEqual:
      return order == 0;
    case kNotEqual:
      return order != 0;
    case kLess:
      return order < 0;
    case kLessEqual:
      return order <= 0;
    case kGreater:
      return order > 0;
    case kGreaterEqual:
      return order >= 0;
    case kBitAnd:
      // filter_pred_cpu knows only the comparisons.
      return subject != kCpu && (value & number) != 0;
    case kGlob:
      break;
  }
  return false;
}

bool FilterTest::Holds(std::string_view value) const {
  if (op != kGlob) return (value == text) == (op == kEqual);
  // filter_parse_regex: a leading '!' negates, and a leading digit makes the rest literal.
  const bool negated = text.starts_with('!');
  const std::string_view pattern = std::string_view(text).substr(negated ? 1 : 0);
  const bool literal = !pattern.empty() && std::isdigit(static_cast<unsigned char>(pattern[0]));
  return (literal ? value == pattern : KernelGlobMatches(pattern, value)) != negated;
}

bool Filter::Matches(std::string_view record, uint32_t cpu, std::string_view comm) const {
  int next = tests_.empty() ? FilterTest::kAccept : 0;
  while (next >= 0) {
    const FilterTest& test = tests_[next];
    bool holds = false;
    if (test.subject == FilterTest::kCpu) {
      holds = test.Holds(cpu);
    } else if (test.subject == FilterTest::kComm) {
      holds = test.Holds(comm);
    } else if (test.field.layout == EventField::kInteger) {
      holds = test.Holds(test.field.Integer(record.data()));
    } else {
      holds = test.Holds(test.field.Bytes(record));
    }
    next = holds ? test.if_true : test.if_false;
  }
  return next == FilterTest::kAccept;
}

std::string FilterForKernel(std::string_view expression, const EventFormat& format) {
  std::string result(expression);
  const Filter filter = Filter::Parse(expression, format).value_or(Filter());
  // regex_match_end looks for "*end" at the end of a field's array, and so misses it in a shorter
  // name. "**end" means the same, and goes to the general matcher.
  for (auto test = filter.tests().rbegin(); test != filter.tests().rend(); ++test) {
    const size_t start = test->text.starts_with('!') ? 1 : 0;
    if (test->op == FilterTest::kGlob && test->text.rfind('*') == start &&
        test->text.size() > start + 1) {
      result.insert(test->text_position + start, "*");
    }
  }
  return result;
}

Status CheckFilterText(std::string_view expression) {
  if (expression.size() > kMaxFilterBytes) {
    return Invalid("the filter has {} bytes, and the kernel takes {} at most", expression.size(),
                   kMaxFilterBytes);
  }
  const auto control = std::ranges::find_if(
      expression, [](unsigned char c) { return std::iscntrl(c) && c != '\t'; });
  if (control == expression.end()) return OkStatus();
  return Invalid("{}", PointAt(expression, control - expression.begin(),
                               "a filter is one line, with no control characters"));
}

std::string PointAt(std::string_view expression, size_t position, std::string_view problem) {
  const auto characters = [](std::string_view text) {
    return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
  };
  const std::string_view before = expression.substr(0, position);
  return fmt::format("column {}: {}\n  {}\n  {}^", characters(before) + 1, problem,
                     Printable(expression), std::string(characters(Printable(before)), ' '));
}

}  // namespace tracerd::inline tracefmt
