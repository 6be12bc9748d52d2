// Each sample, as it comes.
#include "client/reports/profile/cells.h"
#include "client/reports/profile/views.h"
#include "lib/analysis/cpu_time.h"
#include "lib/base/clock.h"
#include "lib/formats/folded.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline reports::inline profile {
namespace {

struct Sample {
  const Segment& segment;
  const std::string& event;
  uint64_t time_ns, cpu, pid, tid, period, stack_id;
  std::string_view comm;

  const v1::Stack& stack() const { return segment.stack(stack_id); }
};

struct SampleFields {
  explicit SampleFields(const RowSchema& schema)
      : cpu(schema.Field("cpu")),
        pid(schema.Field("pid")),
        tid(schema.Field("tid")),
        comm(schema.Field("comm")),
        period(schema.Field("period")),
        stack(schema.Field("stack")) {}
  int cpu, pid, tid, comm, period, stack;
};

std::string MethodName(const v1::Stack& stack) {
  return Lowercase(v1::Stack::Method_Name(stack.method()));
}

class SamplesView : public Consumer {
 public:
  SamplesView(SampleFilter filter, Format format, Output& out)
      : filter_(std::move(filter)), format_(format), out_(out) {}

  bool wants_order() const override { return true; }

  void OnHeader(const StreamInfo& /*stream*/) override {
    if (format_ != Format::kCsv || csv_) return;
    csv_.emplace(out_, RecordWriter::kCsv, "sample",
                 std::vector<std::string>{"event", "time_ns", "cpu", "pid", "tid", "comm", "period",
                                          "stack_end", "stack"});
  }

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
                          .comm = idle.NameOf(row, idleness)};
      if (!Accepts(sample)) continue;
      if (csv_) {
        WriteCsv(sample);
      } else if (format_ == Format::kJson) {
        WriteJson(sample);
      } else {
        WriteText(sample);
      }
    }
  }

 private:
  bool Accepts(const Sample& sample) const {
    const auto& frames = sample.stack().frames();
    const v1::Frame& leaf = sample.segment.frame(frames.empty() ? 0 : frames[0]);
    return filter_.AcceptsComm(sample.comm) &&
           filter_.AcceptsImage(sample.segment.module(leaf.module()));
  }

  void WriteJson(const Sample& sample) {
    JsonWriter json(out_);
    json.BeginLine("sample", sample.segment.stream()).Key("time_ns").Number(sample.time_ns);
    json.Key("cpu").Number(sample.cpu).Key("pid").Number(sample.pid).Key("tid").Number(sample.tid);
    json.Key("comm").String(sample.comm).Key("event").String(sample.event);
    json.Key("period").Number(sample.period).Key("stack").Stack(sample.segment, sample.stack_id);
    json.Key("truncated").Bool(IsCut(sample.stack().end()));
    json.Key("stack_end").String(StackEndName(sample.stack().end()));
    json.Key("stack_method").String(MethodName(sample.stack())).EndLine();
  }

  void WriteCsv(const Sample& sample) {
    std::string stack;
    for (const uint32_t id : sample.stack().frames()) {
      if (!stack.empty()) stack += ';';
      stack += FoldedName(FrameName(sample.segment, sample.segment.frame(id)));
    }
    csv_->Begin(sample.segment.stream().host).Text(sample.event).Number(sample.time_ns);
    csv_->Number(sample.cpu).Number(sample.pid).Number(sample.tid).Text(sample.comm);
    csv_->Number(sample.period).Text(StackEndName(sample.stack().end())).Text(stack).End();
  }

  // As `perf script` has it, which many viewers import.
  void WriteText(const Sample& sample) {
    const Segment& segment = sample.segment;
    if (!segment.stream().host.empty()) out_.Print("{}: ", Printable(segment.stream().host));
    out_.Print("{} {}/{} [{:03}] {}.{:06}: {} {}:\n", Printable(sample.comm), sample.pid,
               sample.tid, sample.cpu, sample.time_ns / kSecond,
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
  Format format_;
  Output& out_;
  std::optional<RecordWriter> csv_;
};

}  // namespace

std::unique_ptr<Consumer> MakeSamplesView(SampleFilter filter, Format format, Output& out) {
  return std::make_unique<SamplesView>(std::move(filter), format, out);
}

}  // namespace tracerd::inline reports::inline profile
