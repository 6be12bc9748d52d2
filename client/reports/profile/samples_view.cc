// Each sample, as it comes.
#include "client/reports/profile/cells.h"
#include "client/reports/profile/views.h"
#include "lib/analysis/cpu_time.h"
#include "lib/base/clock.h"
#include "lib/formats/folded.h"
#include "lib/formats/json_labels.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline reports::inline profile {
namespace {

struct Sample {
  const Segment& segment;
  const std::string& event;
  uint64_t time_ns, cpu, pid, tid, period, stack_id;
  std::string_view comm;
  // perf records the CPU only when it is asked to.
  bool has_cpu;
  // Null if the rows have none.
  const v1::TaskLabels* labels;

  const v1::Stack& stack() const { return segment.stack(stack_id); }
};

struct SampleFields {
  explicit SampleFields(const RowSchema& schema)
      : cpu(schema.Field("cpu")),
        pid(schema.Field("pid")),
        tid(schema.Field("tid")),
        comm(schema.Field("comm")),
        period(schema.Field("period")),
        stack(schema.Field("stack")),
        labels(LabelsField(schema)) {}
  int cpu, pid, tid, comm, period, stack, labels;
};

std::string MethodName(const v1::Stack& stack) {
  return Lowercase(v1::Stack::Method_Name(stack.method()));
}

std::string FoldedStack(const Sample& sample) {
  std::string stack;
  for (const uint32_t id : sample.stack().frames()) {
    if (!stack.empty()) stack += ';';
    stack += FoldedName(FrameName(sample.segment, sample.segment.frame(id)));
  }
  return stack;
}

class SamplesView : public Consumer {
 public:
  SamplesView(SampleFilter filter, Format format, Output& out)
      : filter_(std::move(filter)),
        out_(out),
        result_(out, format,
                {"sample",
                 {"host", CsvOnly("event"), "time_ns", "cpu", "pid", "tid", "comm",
                  JsonOnly("event"), "period", JsonOnly("stack"), JsonOnly("truncated"),
                  "stack_end", JsonOnly("stack_method"), CsvOnly("stack"), JsonOnly("labels")}}) {}

  bool wants_order() const override { return true; }
  void OnHeader(const StreamInfo& /*stream*/) override { result_.WriteHeader(); }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != "sample") return;
    const auto& fields = rows.schema.State<SampleFields>(this, rows.schema);
    const IdleSamples idle(rows);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const IdleSamples::Kind idleness = idle.KindOf(row);
      if (idleness == IdleSamples::kWaiting) continue;
      const Sample sample{.segment = rows.segment,
                          .event = rows.schema.name(),
                          .time_ns = rows.time_ns(row),
                          .cpu = rows.value(row, fields.cpu),
                          .pid = rows.value(row, fields.pid),
                          .tid = rows.value(row, fields.tid),
                          .period = rows.value(row, fields.period),
                          .stack_id = rows.value(row, fields.stack),
                          .comm = idle.NameOf(row, idleness),
                          .has_cpu = fields.cpu != kNoField,
                          .labels = fields.labels == kNoField
                                        ? nullptr
                                        : &rows.segment.labels(rows.value(row, fields.labels))};
      if (!Accepts(sample)) continue;
      result_.is_text() ? WriteText(sample) : AddRow(sample);
    }
  }

 private:
  bool Accepts(const Sample& sample) const {
    const auto& frames = sample.stack().frames();
    const v1::Frame& leaf = sample.segment.frame(frames.empty() ? 0 : frames[0]);
    return filter_.AcceptsComm(sample.comm) &&
           filter_.AcceptsImage(sample.segment.module(leaf.module()));
  }

  void AddRow(const Sample& sample) {
    const Segment& segment = sample.segment;
    const v1::Stack& stack = sample.stack();
    const auto write_stack = [&](JsonWriter& json) { json.Stack(segment, sample.stack_id); };
    const auto write_labels = [&](JsonWriter& json) { WriteLabels(*sample.labels, json); };
    result_.Row(NonEmpty(segment.stream().host), sample.event, sample.time_ns,
                NullUnless(sample.has_cpu, sample.cpu), sample.pid, sample.tid, sample.comm,
                sample.event, sample.period, Nested{write_stack}, IsCut(stack.end()),
                StackEndName(stack.end()), MethodName(stack),
                result_.is_csv() ? FoldedStack(sample) : "",
                OnlyIf{sample.labels != nullptr, Nested{write_labels}});
  }

  void WriteText(const Sample& sample) {
    const Segment& segment = sample.segment;
    if (!segment.stream().host.empty()) out_.Print("{}: ", Printable(segment.stream().host));
    out_.Print("{} {}/{} {}{}.{:06}: {} {}:\n", Printable(sample.comm), sample.pid, sample.tid,
               sample.has_cpu ? fmt::format("[{:03}] ", sample.cpu) : "", sample.time_ns / kSecond,
               sample.time_ns % kSecond / kMicrosecond, sample.period, Printable(sample.event));
    for (const uint32_t id : sample.stack().frames()) {
      const v1::Frame& frame = segment.frame(id);
      for (int i = 0; i + 1 < frame.locations_size(); ++i) {
        out_.Print("\t{:16x} {} (inlined)\n", frame.address(),
                   Printable(segment.text(frame.locations(i).function())));
      }
      out_.Print("\t{:16x} {} ({})\n", frame.address(), Printable(FrameName(segment, frame)),
                 Printable(segment.module(frame.module()).path()));
    }
    if (IsCut(sample.stack().end())) {
      out_.Print("\t{:16x} [truncated] ({})\n", 0, StackEndName(sample.stack().end()));
    }
    out_.Append('\n');
  }

  SampleFilter filter_;
  Output& out_;
  ResultWriter result_;
};

}  // namespace

std::unique_ptr<Consumer> MakeSamplesView(SampleFilter filter, Format format, Output& out) {
  return std::make_unique<SamplesView>(std::move(filter), format, out);
}

}  // namespace tracerd::inline reports::inline profile
