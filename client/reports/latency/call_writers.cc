#include "client/reports/latency/latency_writers.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/formats/csv.h"
#include "lib/formats/json.h"
#include "lib/stream/frame_names.h"
#include "lib/stream/schema.h"

namespace tracerd::inline reports::inline latency {
namespace {

struct Call {
  uint64_t time_ns, cpu, pid, tid, duration_ns, stack;
  std::optional<int64_t> return_value;
  std::string_view comm, function;
  std::string caller;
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
        has_value(FindProperty(schema.proto().properties(), "no_return_value") != "1") {}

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
          .caller = FrameName(rows.segment, rows.segment.frame(rows.value(row, fields.caller)))};
}

// A value this large is far more often a pointer than a number.
std::string FormatValue(int64_t value) {
  return value > INT32_MIN && value <= UINT32_MAX
             ? fmt::format("{}", value)
             : fmt::format("{:#x}", static_cast<uint64_t>(value));
}

void WriteStackText(Output& out, const Segment& segment, const v1::Stack& stack) {
  for (const uint32_t id : stack.frames()) {
    const v1::Frame& frame = segment.frame(id);
    out.Print("        {}", Printable(FrameName(segment, frame)));
    if (frame.locations_size() > 0 && frame.locations().rbegin()->line() != 0) {
      const v1::Location& location = *frame.locations().rbegin();
      out.Print("  {}:{}", Printable(segment.text(location.file())), location.line());
    }
    out.Append('\n');
  }
  if (stack.end() != v1::Stack::COMPLETE) {
    out.Print("        [truncated: {}]\n", StackEndName(stack.end()));
  }
}

}  // namespace

void WriteCallsTextHeader(Output& out) {
  out.Print("{:>14}  {:<15} {:>7} {:>7} {:>10}  call\n", "time", "comm", "pid", "tid", "duration");
}

void WriteCallsText(Output& out, const Rows& rows) {
  const std::string& host = rows.segment.stream().host;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const Call call = ReadCall(rows, row);
    out.Print("{:>7}.{:06}  {:<15} {:>7} {:>7} {:>10}  {} = {}, from {}", call.time_ns / kSecond,
              call.time_ns % kSecond / kMicrosecond, Printable(call.comm), call.pid, call.tid,
              FormatDuration(call.duration_ns), Printable(call.function),
              call.return_value ? FormatValue(*call.return_value) : "?", Printable(call.caller));
    if (!host.empty()) out.Print(", on {}", Printable(host));
    out.Append('\n');
    if (call.stack != 0) WriteStackText(out, rows.segment, rows.segment.stack(call.stack));
  }
}

void WriteCallsJson(Output& out, const Rows& rows) {
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const Call call = ReadCall(rows, row);
    JsonWriter json(out);
    json.BeginLine("call", rows.segment.stream()).Key("function").String(call.function);
    json.Key("time_ns").Number(call.time_ns).Key("cpu").Number(call.cpu);
    json.Key("pid").Number(call.pid).Key("tid").Number(call.tid).Key("comm").String(call.comm);
    json.Key("duration_ns").Number(call.duration_ns).Key("caller").String(call.caller);
    json.Key("return_value");
    call.return_value ? json.Signed(*call.return_value) : json.Null();
    if (call.stack != 0) {
      json.Key("stack").Stack(rows.segment, call.stack);
      json.Key("stack_end").String(StackEndName(rows.segment.stack(call.stack).end()));
    }
    json.EndLine();
  }
}

void WriteCallsCsvHeader(Output& out) {
  CsvWriter(out)
      .Texts({"host", "time_ns", "cpu", "pid", "tid", "comm", "function", "duration_ns", "caller",
              "return_value", "stack"})
      .EndRow();
}

void WriteCallsCsv(Output& out, const Rows& rows) {
  CsvWriter csv(out);
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const Call call = ReadCall(rows, row);
    const v1::Stack& stack = rows.segment.stack(call.stack);
    std::vector<std::string> frames;
    for (const uint32_t id : stack.frames()) {
      frames.push_back(FrameName(rows.segment, rows.segment.frame(id)));
    }
    if (stack.end() != v1::Stack::COMPLETE) frames.push_back("[truncated]");
    csv.Text(rows.segment.stream().host).Number(call.time_ns).Number(call.cpu).Number(call.pid);
    csv.Number(call.tid).Text(call.comm).Text(call.function).Number(call.duration_ns);
    csv.Text(call.caller);
    call.return_value ? csv.Signed(*call.return_value) : csv.Empty();
    csv.Text(fmt::format("{}", fmt::join(frames, ";"))).EndRow();
  }
}

}  // namespace tracerd::inline reports::inline latency
