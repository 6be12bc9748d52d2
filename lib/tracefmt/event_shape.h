// Where an event's values are in its rows, and what they mean. Every report on events starts here.
#pragma once

#include <string>
#include <vector>

#include "lib/stream/segment.h"
#include "lib/tracefmt/c_types.h"

namespace tracerd::inline tracefmt {

inline constexpr std::string_view kEventType = "event";

// The bits of an event's `flags`: enum trace_flag_type in the kernel.
enum TraceFlag : uint8_t {
  kIrqsOff = 0x01,
  kNeedReschedLazy = 0x02,
  kNeedResched = 0x04,
  kInHardIrq = 0x08,
  kInSoftIrq = 0x10,
  kPreemptResched = 0x20,
  kInNmi = 0x40,
  kBottomHalvesOff = 0x80,
};

struct RowField {
  RowField(const RowSchema& schema, int column);

  // The field's value in its declared type. Rows hold a system call's arguments as whole registers.
  uint64_t Value(const Rows& rows, size_t row) const {
    return declared.Convert(rows.value(row, column));
  }

  std::string name;
  int column;
  v1::Field::Type type;
  IntegerType declared;
  // The element type of a BYTES field.
  IntegerType element;
};

struct EventShape {
  explicit EventShape(const RowSchema& schema);

  // Each is a column, or kNoField.
  int cpu, pid, tid, comm, flags, preempt_count, stack, user_stack;
  // The event's own fields, without the context fields above.
  std::vector<RowField> fields;
};

// The element at `index` of a BYTES value, or 0 beyond its end.
uint64_t ElementOf(std::string_view bytes, IntegerType element, uint64_t index);

// The kernel function or constant text at `address`; empty if the stream names none.
std::string_view NameOfAddress(const Segment& segment, uint64_t address);

// A field's value as plain text: a number, a name, "{1,2}", or a stack's functions joined by ";".
void AppendFieldText(std::string& text, const RowField& field, const Segment& segment,
                     uint64_t value);

}  // namespace tracerd::inline tracefmt
