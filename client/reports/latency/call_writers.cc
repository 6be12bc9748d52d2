#include "client/reports/latency/latency_writers.h"
#include "client/reports/stack_text.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/stream/frame_names.h"
#include "lib/stream/schema.h"

namespace tracerd::inline reports::inline latency {
namespace {

struct Call {
  uint64_t time_ns, cpu, pid, tid, duration_ns, stack;
  std::optional<int64_t> return_value;
  std::string_view comm, function;
  // A pair of events has none.
  std::optional<std::string> caller;
};

struct CallFields {
  explicit CallFields(const RowSchema& schema)
      : cpu(schema.Field("cpu")),
        pid(schema.Field("pid")),
        tid(schema.Field("tid")),
        duration(schema.Field("duration_ns")),
        stack(schema.Field("stack")),
        return_value(schema.Field("return_value")),
        comm(schema.Field("comm")),
        function(schema.Field("function")),
        caller(schema.Field("caller")),
        has_value(return_value != kNoField &&
                  FindProperty(schema.proto().properties(), "no_return_value") != "1") {}

  int cpu, pid, tid, duration, stack, return_value, comm, function, caller;
  bool has_value;
};

Call ReadCall(const Rows& rows, size_t row) {
  static constexpr char kOwner = 0;
  const auto& fields = rows.schema.State<CallFields>(&kOwner, rows.schema);
  const auto value = static_cast<int64_t>(rows.value(row, fields.return_value));
  return {.time_ns = rows.time_ns(row),
          .cpu = rows.value(row, fields.cpu),
          .pid = rows.value(row, fields.pid),
          .tid = rows.value(row, fields.tid),
          .duration_ns = rows.value(row, fields.duration),
          .stack = rows.value(row, fields.stack),
          .return_value = fields.has_value ? std::optional(value) : std::nullopt,
          .comm = rows.text(row, fields.comm),
          .function = rows.text(row, fields.function),
          .caller = NullUnless(
              fields.caller != kNoField,
              FrameName(rows.segment, rows.segment.frame(rows.value(row, fields.caller))))};
}

// A value this large is far more often a pointer than a number.
std::string FormatValue(int64_t value) {
  return value > INT32_MIN && value <= UINT32_MAX
             ? fmt::format("{}", value)
             : fmt::format("{:#x}", static_cast<uint64_t>(value));
}

}  // namespace

void WriteCallsTextHeader(Output& out) {
  out.Print("{:>14}  {:<15} {:>7} {:>7} {:>10}  call\n", "time", "comm", "pid", "tid", "duration");
}

void WriteCallsText(Output& out, const Rows& rows) {
  const std::string& host = rows.segment.stream().host;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const Call call = ReadCall(rows, row);
    out.Print("{:>7}.{:06}  {:<15} {:>7} {:>7} {:>10}  {}", call.time_ns / kSecond,
              call.time_ns % kSecond / kMicrosecond, Printable(call.comm), call.pid, call.tid,
              FormatDuration(call.duration_ns), Printable(call.function));
    if (call.caller) {
      out.Print(" = {}, from {}", call.return_value ? FormatValue(*call.return_value) : "?",
                Printable(*call.caller));
    }
    if (!host.empty()) out.Print(", on {}", Printable(host));
    out.Append('\n');
    if (call.stack != 0) WriteStackText(out, rows.segment, rows.segment.stack(call.stack));
  }
}

ResultShape CallShape() {
  return {
      "call",
      {"host", JsonOnly("function"), "time_ns", "cpu", "pid", "tid", "comm", CsvOnly("function"),
       "duration_ns", "caller", "return_value", "stack", JsonOnly("stack_end")}};
}

void WriteCalls(const Rows& rows, ResultWriter& result) {
  const Segment& segment = rows.segment;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const Call call = ReadCall(rows, row);
    const v1::Stack& stack = segment.stack(call.stack);
    const Nested frames{[&](JsonWriter& json) { json.Stack(segment, call.stack); },
                        result.is_csv() ? JoinedFrames(segment, stack) : ""};
    result.Row(NonEmpty(segment.stream().host), call.function, call.time_ns, call.cpu, call.pid,
               call.tid, call.comm, call.function, call.duration_ns, call.caller, call.return_value,
               OnlyIf{call.stack != 0, frames}, OnlyIf{call.stack != 0, StackEndName(stack.end())});
  }
}

}  // namespace tracerd::inline reports::inline latency
