// Where the parts of a system call are in its rows. See lib/stream/syscall_rows.h.
#pragma once

#include <string>
#include <vector>

#include "lib/stream/segment.h"
#include "lib/stream/syscall_rows.h"

namespace tracerd::inline reports::inline syscall_reports {

struct CallShape {
  explicit CallShape(const RowSchema& schema);
  static const CallShape& Of(const Rows& rows);

  struct Argument {
    enum Form { kSigned, kUnsigned, kAddress, kText, kString, kStrings };
    std::string name;
    Form form = kText;
    int column = kNoField;
    // For an fd: the column of what it refers to.
    int file = kNoField;
    // In the columns `unread` and `cut`.
    uint64_t bit = 0;
  };

  // Safe to print.
  std::string name;
  int pid, tid, comm, duration, state, result, error_name, error, result_file, stack, unread, cut;
  bool returns_pointer, returns_mode;
  std::vector<Argument> arguments;
};

// One row.
struct Call {
  const Rows& rows;
  size_t row;
  const CallShape& shape;

  uint64_t value(int column) const { return rows.value(row, column); }
  std::string_view text(int column) const { return rows.text(row, column); }
  bool has_returned() const { return value(shape.state) == kSyscallReturned; }
  bool has_failed() const { return value(shape.error_name) != 0; }
  bool has_duration() const { return value(shape.duration) != kUnknownDuration; }
  bool Lacks(const CallShape::Argument& argument) const {
    return (value(shape.unread) & argument.bit) != 0;
  }
  bool Cuts(const CallShape::Argument& argument) const {
    return (value(shape.cut) & argument.bit) != 0;
  }
  // This use of the call ignores the argument.
  bool Omits(const CallShape::Argument& argument) const {
    return argument.form == CallShape::Argument::kText && value(argument.column) == 0;
  }
  // The strings of an argument of the form kStrings.
  std::vector<std::string_view> Strings(const CallShape::Argument& argument) const;

  // As strace writes them, and safe to print.
  void AppendArguments(std::string& line) const;
  void AppendResult(std::string& line) const;
};

}  // namespace tracerd::inline reports::inline syscall_reports
