#include "daemon/stacks/sample_worker.h"

#include "daemon/host/thread.h"
#include "lib/stream/late_names.h"
#include "lib/stream/schema.h"

namespace tracerd::inline stacks {
namespace {

enum SampleField { kPeriodField = kFirstOwnField, kStackField };
enum LateNameField { kNamelessFrameField = 1, kNamedFrameField };

constexpr uint64_t kLateNameIntervalNs = 1 * kSecond;

}  // namespace

v1::Schema MakeSampleSchema(std::string_view event, std::string_view unit, bool off_cpu) {
  v1::Schema schema = MakeTaskSchema("sample", event, {{"period"}, {"stack", v1::Field::STACK}});
  SetProperty(schema.mutable_properties(), "unit", unit);
  if (off_cpu) SetProperty(schema.mutable_properties(), "off_cpu", "1");
  return schema;
}

SampleWorker::SampleWorker(const SourceContext& context, v1::Schema schema,
                           const StackOptions& options, size_t queue_bytes)
    : builder_(context.builder),
      table_(builder_.AddTable(std::move(schema))),
      late_names_(builder_.AddTable(MakeSchema(
          kLateNameType, "", {{"frame", v1::Field::FRAME}, {"named", v1::Field::FRAME}}))),
      stacks_(context.caller, options),
      queue_(queue_bytes) {}

SampleWorker::~SampleWorker() {
  if (!thread_.joinable()) return;
  abandoned_ = true;
  queue_.Close(0);
  thread_.join();
}

Status SampleWorker::Start() {
  ASSIGN_OR_RETURN(thread_, StartThread("unwind", [this] { Run(); }));
  return OkStatus();
}

void SampleWorker::Run() {
  while (std::unique_ptr<Parcel> parcel = queue_.Take()) {
    if (abandoned_) return;
    Write(*parcel);
    queue_.Recycle(std::move(parcel));
    if (NowNs() >= next_late_names_ns_) WriteLateNames();
  }
  // A runtime may write its map only as it exits.
  if (!abandoned_) WriteLateNames();
}

void SampleWorker::WriteLateNames() {
  next_late_names_ns_ = NowNs() + kLateNameIntervalNs;
  const auto renamed = stacks_.AddLateNames(builder_);
  for (const auto& [nameless, named] : renamed) {
    uint64_t* row = builder_.AddRow(late_names_);
    row[kTimeField] = watermark_ns_;
    row[kNamelessFrameField] = nameless;
    row[kNamedFrameField] = named;
  }
  if (!renamed.empty()) builder_.Flush(watermark_ns_);
}

void SampleWorker::Write(const Parcel& parcel) {
  for (const Parcel::Loss& loss : parcel.losses) {
    builder_.AddLoss(loss.stage, loss.count, loss.time_ns, loss.cpu);
  }
  for (const v1::Note& note : parcel.notes) builder_.AddNote(note.code(), note.text());
  for (const SampleRow& row : parcel.rows) stacks_.Add(row.sample, *row.space, row.quirks);
  stacks_.Resolve();
  for (size_t i = 0; i < parcel.rows.size(); ++i) {
    const PerfSample& sample = parcel.rows[i].sample;
    const uint32_t stack = stacks_.StackId(builder_, i);
    uint64_t* row = builder_.AddRow(table_);
    row[kTimeField] = sample.time_ns;
    row[kCpuField] = sample.cpu;
    // A task that has been reaped and is still on its way out has the id -1.
    row[kPidField] = std::max(sample.pid, 0);
    row[kTidField] = std::max(sample.tid, 0);
    row[kCommField] = builder_.String(parcel.rows[i].comm);
    row[kPeriodField] = sample.period;
    row[kStackField] = stack;
    if (sample.late) builder_.CountLateRow();
    ++ends_[stacks_.end(i)];
    builder_.FlushIfFull();
  }
  stacks_.Clear();
  builder_.Flush(parcel.watermark_ns);
  watermark_ns_ = std::max(watermark_ns_, parcel.watermark_ns);
}

void SampleWorker::Finish(uint64_t watermark_ns, v1::Totals& totals) {
  queue_.Close(watermark_ns);
  thread_.join();
  const uint64_t samples = std::accumulate(ends_.begin(), ends_.end(), uint64_t{0});
  AddTotal(totals, "samples", samples);
  AddTotal(totals, "cut_stacks",
           samples - ends_[v1::Stack::COMPLETE] - ends_[v1::Stack::LEAF_ONLY]);
  AddTotal(totals, "shed_stacks", ends_[v1::Stack::SHED]);
  AddTotal(totals, "dropped_samples", queue_.dropped());
}

}  // namespace tracerd::inline stacks
