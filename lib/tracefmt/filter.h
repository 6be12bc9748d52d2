// The kernel's event filter language (kernel/trace/trace_events_filter.c), for records that must
// not be filtered in the kernel. It gives the kernel's results, and never follows a pointer.
//
//   (fd == 3 || fd > 100) && !(comm ~ "kworker*") && flags & 0x40
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/tracefmt/event_format.h"

namespace tracerd::inline tracefmt {

// One comparison, and where to go after it.
struct FilterTest {
  enum Subject { kField, kCpu, kComm };
  enum Operator { kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual, kBitAnd, kGlob };
  static constexpr int kAccept = -1;
  static constexpr int kReject = -2;

  Subject subject = kField;
  // For kField, a copy of the one given to Parse.
  EventField field;
  Operator op = kEqual;
  // Cut to the field's size, then sign-extended if the field is signed.
  uint64_t number = 0;
  std::string text;
  // Where `text` starts in the expression.
  size_t text_position = 0;
  // The index of a later test, kAccept or kReject.
  int if_true = kAccept;
  int if_false = kReject;

  // `value` is as EventField::Integer gives it.
  bool Holds(uint64_t value) const;
  bool Holds(std::string_view value) const;
};

class Filter {
 public:
  // Accepts everything.
  Filter() = default;

  // Besides `fields`, an expression may name `cpu` and `comm`. An error shows the column at fault,
  // and is NotFound if the only fault is an unknown field.
  static StatusOr<Filter> Parse(std::string_view expression, std::span<const EventField> fields);
  static StatusOr<Filter> Parse(std::string_view expression, const EventFormat& format);

  // The program: start at the first test. It only jumps forward. Empty accepts everything.
  const std::vector<FilterTest>& tests() const { return tests_; }

  // The record must hold all the fields.
  bool Matches(std::string_view record, uint32_t cpu, std::string_view comm) const;

 private:
  std::vector<FilterTest> tests_;
};

// Rewrites the expression so that the kernel's filter gives the same results as Filter.
std::string FilterForKernel(std::string_view expression, const EventFormat& format);

// Refuses what no filter may hold, whoever evaluates it: control characters, or too many bytes.
Status CheckFilterText(std::string_view expression);

// "column N: <problem>", then the expression with a caret under byte `position`.
std::string PointAt(std::string_view expression, size_t position, std::string_view problem);

}  // namespace tracerd::inline tracefmt
