#include "client/reports/stack_text.h"
#include "client/reports/syscalls/call_shape.h"
#include "client/reports/syscalls/views.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/formats/result_writer.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline reports::inline syscall_reports {
namespace {

using Argument = CallShape::Argument;

// "12.000345", after spaces that make the seconds `width` wide.
void AppendSeconds(std::string& line, uint64_t ns, size_t width) {
  const fmt::format_int seconds(ns / kSecond);
  const fmt::format_int fraction(1'000'000 + ns % kSecond / kMicrosecond);
  line.append(width - std::min(width, seconds.size()), ' ').append(seconds.data(), seconds.size());
  line.append(1, '.').append(fraction.data() + 1, fraction.size() - 1);
}

std::string_view StateName(const Call& call) {
  switch (call.value(call.shape.state)) {
    case kSyscallReturned:
      return "returned";
    case kSyscallBlocked:
      return "blocked";
    case kSyscallUnfinished:
      return "unfinished";
    default:
      return "never_returned";
  }
}

int64_t ResultOf(const Call& call) {
  return call.has_failed() ? -1 : static_cast<int64_t>(call.value(call.shape.result));
}

void WriteJsonArgument(JsonWriter& json, const Call& call, const Argument& argument) {
  const uint64_t value = call.value(argument.column);
  if (call.Lacks(argument)) {
    json.Null();
  } else if (argument.form == Argument::kSigned) {
    json.Signed(static_cast<int64_t>(value));
  } else if (argument.form == Argument::kUnsigned) {
    json.Number(value);
  } else if (argument.form == Argument::kAddress) {
    json.Address(value);
  } else if (argument.form == Argument::kStrings) {
    json.BeginArray();
    for (const std::string_view word : call.Strings(argument)) json.String(word);
    json.EndArray();
  } else {
    json.String(call.text(argument.column));
  }
}

// The keys `files` and `cut`, where they have something to say.
void WriteJsonRemarks(JsonWriter& json, const Call& call) {
  bool has_files = false;
  const auto add_file = [&](std::string_view key, int column) {
    if (call.value(column) == 0) return;
    if (!std::exchange(has_files, true)) json.Key("files").BeginObject();
    json.Key(key).String(call.text(column));
  };
  for (const Argument& argument : call.shape.arguments) add_file(argument.name, argument.file);
  add_file("result", call.shape.result_file);
  if (has_files) json.EndObject();

  if (call.value(call.shape.cut) == 0) return;
  json.Key("cut").BeginArray();
  for (const Argument& argument : call.shape.arguments) {
    if (call.Cuts(argument)) json.String(argument.name);
  }
  json.EndArray();
}

class CallList : public Consumer {
 public:
  explicit CallList(const ReportRequest& request)
      : out_(request.out),
        format_(request.format),
        csv_(out_, Format::kCsv,
             {.columns = {"host", "time_ns", "pid", "tid", "comm", "name", "path", "args", "result",
                          "errno", "duration_ns", "state", "stack"}}) {}

  bool wants_order() const override { return true; }

  void OnHeader(const StreamInfo& /*stream*/) override {
    if (format_ == Format::kCsv) csv_.WriteHeader();
  }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != kSyscallType) return;
    const CallShape& shape = CallShape::Of(rows);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const Call call{rows, row, shape};
      format_ == Format::kText   ? WriteText(call)
      : format_ == Format::kJson ? WriteJson(call)
                                 : WriteCsv(call);
    }
  }

 private:
  void WriteText(const Call& call) {
    const CallShape& shape = call.shape;
    const Segment& segment = call.rows.segment;
    line_.clear();
    if (!segment.stream().host.empty()) line_ = Printable(segment.stream().host) + ' ';
    AppendSeconds(line_, call.rows.time_ns(call.row), 6);
    if (tid_ != call.value(shape.tid) || comm_ != call.text(shape.comm) || task_.empty()) {
      tid_ = call.value(shape.tid);
      comm_ = call.text(shape.comm);
      task_ = fmt::format(" {:>15} {:<7} ", Printable(comm_), tid_);
    }
    line_.append(task_).append(shape.name).append(1, '(');
    call.AppendArguments(line_);
    line_ += ") = ";
    call.AppendResult(line_);
    const uint64_t state = call.value(shape.state);
    if (state == kSyscallBlocked || state == kSyscallUnfinished) {
      line_ += state == kSyscallBlocked ? " <blocked" : " <unfinished, blocked";
      line_ += call.has_duration() ? " for " : " since before the trace began>";
    } else if (call.has_duration()) {
      line_ += " <";
    }
    if (call.has_duration()) {
      AppendSeconds(line_, call.value(shape.duration), 0);
      line_ += '>';
    }
    line_ += '\n';
    out_.Append(line_);
    if (const uint64_t stack = call.value(shape.stack)) {
      WriteStackText(out_, segment, segment.stack(stack));
    }
  }

  void WriteJson(const Call& call) {
    const CallShape& shape = call.shape;
    const Segment& segment = call.rows.segment;
    const uint64_t state = call.value(shape.state);
    JsonWriter json(out_);
    // A call that is blocked has a line of the usual type later.
    json.BeginLine(state == kSyscallBlocked ? "blocked_syscall" : kSyscallType, segment.stream());
    json.Key("time_ns").Number(call.rows.time_ns(call.row));
    json.Key("pid").Number(call.value(shape.pid)).Key("tid").Number(call.value(shape.tid));
    json.Key("comm").String(call.text(shape.comm)).Key("name").String(shape.name);
    json.Key("args").BeginObject();
    for (const Argument& argument : shape.arguments) {
      if (!call.Omits(argument)) WriteJsonArgument(json.Key(argument.name), call, argument);
    }
    json.EndObject();
    call.has_returned() ? json.Key("result").Signed(ResultOf(call)) : json.Key("result").Null();
    if (call.has_failed()) json.Key("errno").String(call.text(shape.error_name));
    json.Key("duration_ns").NumberIf(call.has_duration(), call.value(shape.duration));
    if (!call.has_returned()) json.Key("state").String(StateName(call));
    WriteJsonRemarks(json, call);
    if (const uint64_t stack = call.value(shape.stack)) {
      json.Key("stack").Stack(segment, stack);
      json.Key("stack_end").String(StackEndName(segment.stack(stack).end()));
    }
    json.EndLine();
  }

  void WriteCsv(const Call& call) {
    const CallShape& shape = call.shape;
    const Segment& segment = call.rows.segment;
    const auto path = std::ranges::find(shape.arguments, "path", &Argument::name);
    const bool has_path = path != shape.arguments.end() && !call.Lacks(*path);
    line_.clear();
    call.AppendArguments(line_);
    const uint64_t stack = call.value(shape.stack);
    csv_.Row(segment.stream().host, call.rows.time_ns(call.row), call.value(shape.pid),
             call.value(shape.tid), call.text(shape.comm), shape.name,
             has_path ? call.text(path->column) : "", line_,
             NullUnless(call.has_returned(), ResultOf(call)), call.text(shape.error_name),
             NullUnless(call.has_duration(), call.value(shape.duration)), StateName(call),
             stack != 0 ? JoinedFrames(segment, segment.stack(stack)) : "");
  }

  Output& out_;
  const Format format_;
  ResultWriter csv_;
  std::string line_;
  // The last line's task, and its text.
  uint64_t tid_ = 0;
  std::string comm_;
  std::string task_;
};

}  // namespace

std::unique_ptr<Consumer> MakeCallList(const ReportRequest& request) {
  return std::make_unique<CallList>(request);
}

}  // namespace tracerd::inline reports::inline syscall_reports
