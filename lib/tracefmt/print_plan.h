// An event's print format, compiled into steps that print a row as the kernel would print its
// record. Printing allocates nothing and looks nothing up by name.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "lib/base/output.h"
#include "lib/tracefmt/digits.h"
#include "lib/tracefmt/event_shape.h"
#include "lib/tracefmt/expression.h"
#include "lib/tracefmt/pointer_formats.h"

namespace tracerd::inline tracefmt {

struct PrintSettings {
  // As `uname -r` prints it: how system calls are printed is in no format file.
  std::string_view kernel;
  SymbolStyle symbols;
  bool print_parent = true;
};

// A plan caches texts by string id, and ids are valid only in one segment, so use a plan with one
// RowSchema only.
class PrintPlan {
  struct Step;

 public:
  struct Steps {
    const Step* begin;
    const Step* end;
    size_t room_bytes;
  };

  // A format that cannot be compiled gives a plan that prints each field as NAME=VALUE.
  PrintPlan(const RowSchema& schema, const PrintSettings& settings);

  // Why the fields are printed plainly; empty if they are not.
  const std::string& fallback_reason() const { return fallback_reason_; }

  // Prints all that follows the timestamp, without a line end.
  void Write(Output& out, RowRef at) {
    const Steps steps = View(steps_);
    out.Commit(Write(steps, out, out.Reserve(steps.room_bytes), at));
  }

  // For printing many rows quickly: get the steps once, and pass them to the Write below for each
  // row. They are valid until the next call.
  Steps StepsFor(const Rows& rows) {
    return rows.end - rows.begin < kLongRun ? View(steps_) : WithoutConstants(rows);
  }
  // `cursor` must point to `steps.room_bytes` reserved in `out`. Returns the new cursor, not yet
  // committed, with room for one more byte.
  char* Write(const Steps& steps, Output& out, char* cursor, RowRef at);

 private:
  struct Remembered {
    uint64_t value = 0;
    bool used = false;
    ShortText<128, 32> text;
  };
  static constexpr int kRememberedBits = 5;
  static constexpr size_t kLongRun = 128;

  // A printf conversion and its arguments.
  struct Printer {
    Conversion conversion;
    Expression width, precision, argument;
    // Used instead of the members above if the format could not be compiled.
    std::optional<RowField> plain_field;
    // If the text depends on a single field: a cache of the text for recent values.
    std::vector<Remembered> recent;
  };

  // Some literal text, and then a value.
  struct Step {
    enum Kind : uint8_t {
      kNothing,
      kUnsigned,
      kSigned,
      kHex,
      kPointer,
      kSyscallArgument,
      kRemembered,
      kGeneral,
    };
    ShortText<64, 16> literal;
    Kind kind = kNothing;
    IntegerType type;
    int column = kNoField;
    Printer* printer = nullptr;
  };

  Status Compile(std::string_view prefix, std::string_view source, const RowSchema& schema);
  Status AddPrinter(Printer printer);
  static void AddLiteral(std::vector<Step>& steps, std::string_view text);
  static Step& OpenStep(std::vector<Step>& steps);
  static Steps View(const std::vector<Step>& steps) {
    constexpr size_t kStepBytes =
        decltype(Step::literal)::capacity + decltype(Remembered::text)::capacity;
    return {steps.data(), steps.data() + steps.size(), 1 + steps.size() * kStepBytes};
  }
  // Turns fields that are equal in all of `rows` into literal text. In a long run most fields are.
  Steps WithoutConstants(const Rows& rows);
  // Leaves the text in text_.
  void Print(const Printer& printer, RowRef at);
  char* WriteSlowly(const Steps& steps, Output& out, char* cursor, const Printer& printer,
                    RowRef at, Remembered* remembered);

  SymbolStyle symbols_;
  std::deque<Printer> printers_;
  std::vector<Step> steps_, run_steps_;
  std::string fallback_reason_;
  std::string text_, raw_text_;
  Output constant_;
};

[[gnu::always_inline]] inline char* PrintPlan::Write(const Steps& steps, Output& out, char* cursor,
                                                     RowRef at) {
  const uint64_t* const cells = at.rows.column(0) + at.row;
  const auto stride = static_cast<ptrdiff_t>(at.rows.stride);
  for (const Step *step = steps.begin, *end = steps.end; step != end; ++step) {
    const Step::Kind kind = step->kind;
    cursor = step->literal.Write(cursor);
    if (kind == Step::kNothing) continue;
    const uint64_t value = cells[step->column * stride];
    // Comparisons, since they predict better than the indirect jump of a switch.
    if (kind == Step::kRemembered) {
      Remembered& slot =
          step->printer->recent[value * 0x9e3779b97f4a7c15 >> (64 - kRememberedBits)];
      if (slot.used && slot.value == value) [[likely]] {
        cursor = slot.text.Write(cursor);
      } else {
        slot.value = value;
        cursor = WriteSlowly(steps, out, cursor, *step->printer, at, &slot);
      }
    } else if (kind == Step::kSigned) {
      cursor = WriteSignedDecimal(cursor, step->type.Convert(value));
    } else if (kind == Step::kSyscallArgument) {
      cursor = value < 10 ? WriteWord(cursor, '0' + value, 1)
                          : WriteHex(WriteWord(cursor, '0' | 'x' << 8, 2), value);
    } else if (kind == Step::kUnsigned) {
      cursor = WriteDecimal(cursor, step->type.Convert(value));
    } else if (kind == Step::kHex) {
      cursor = WriteHex(cursor, step->type.Convert(value));
    } else if (kind == Step::kPointer) {
      cursor = WriteSixteenHexDigits(cursor, value);
    } else {
      cursor = WriteSlowly(steps, out, cursor, *step->printer, at, nullptr);
    }
  }
  return cursor;
}

}  // namespace tracerd::inline tracefmt
