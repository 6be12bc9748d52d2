#include "daemon/sources/samples/wall_time_source.h"

#include "daemon/kernel/waits/wait_reader.h"
#include "daemon/sources/samples/sample_writer.h"
#include "daemon/sources/samples/sampler.h"
#include "daemon/stacks/code_file.h"
#include "lib/binary/kernel_frames.h"
#include "lib/stream/wait_rows.h"

namespace tracerd::sources::samples {
namespace {

// Each reading finds the threads that have joined the target while they were blocked.
constexpr uint64_t kReadingPeriodNs = kSecond;
// As a row's raw data: the thread was preempted, and has no stack.
constexpr std::string_view kPreempted = "[runqueue]";

class WallTimeSource final : public Source, private WaitSink, private StackRowWriter {
 public:
  WallTimeSource(const SourceContext& context, std::string_view event)
      : builder_(context.builder), writer_(context.builder, event, "ns", /*off_cpu=*/true) {}

  Status Open(const SourceContext& context, const WaitRequest& request) {
    ASSIGN_OR_RETURN(reader_, WaitReader::Open(context, request, *this, *this));
    return OkStatus();
  }

  Status Start() override { return reader_->Start(); }
  Status Pause() override {
    RETURN_IF_ERROR(reader_->Read(/*open_waits=*/true));
    return reader_->Pause();
  }
  void AddSessionNote(BatchBuilder& /*builder*/, std::string_view code,
                      std::string_view text) override {
    reader_->SendNote(code, text);
  }
  void SendGathered() override {
    reader_->Read(/*open_waits=*/true).IgnoreError();
    reader_->SendGathered();
  }
  void AddWakeups(std::vector<int>& fds) const override { reader_->AddWakeups(fds); }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    if (now_ns >= reading_ns_) {
      reading_ns_ = now_ns + kReadingPeriodNs;
      RETURN_IF_ERROR(reader_->Read(/*open_waits=*/false));
    }
    return reader_->Drain(now_ns);
  }

  void Stop(v1::Totals& totals) override {
    const Status read = reader_->Read(/*open_waits=*/true);
    reader_->Stop(totals);
    if (!read.ok()) builder_.AddLoss(kKernelStage, std::nullopt, reader_->reached_ns());
    writer_.AddTotals(totals);
    AddTotal(totals, "dropped_samples", reader_->dropped());
  }

 private:
  void OnRunning(SampleRow row) override {
    row.sample.raw = {};
    reader_->Enqueue(std::move(row));
  }
  void OnWait(SampleRow row, const detailed_wait& wait, bool /*open*/) override {
    if (wait.wait.state <= STATE_THROTTLED) row.sample.raw = kPreempted;
    reader_->Enqueue(std::move(row));
  }

  void WriteRow(const SampleRow& row, uint32_t stack, v1::Stack::End end) override {
    if (row.sample.raw.empty()) return writer_.WriteRow(row, stack, end);
    const uint32_t frames[] = {builder_.Frame(preempted_key_, 0, [this](v1::Frame& frame) {
      frame.set_module(builder_.Module(KernelModule("", 0)));
      frame.add_locations()->set_function(builder_.String(kPreempted));
    })};
    writer_.WriteRow(row, builder_.Stack(frames, v1::Stack::LEAF_ONLY, v1::Stack::KERNEL),
                     v1::Stack::LEAF_ONLY);
  }
  void WriteLateNames(SampleStacks& stacks, uint64_t watermark_ns) override {
    writer_.WriteLateNames(stacks, watermark_ns);
  }

  BatchBuilder& builder_;
  const uint64_t preempted_key_ = NewFileKey();
  SampleWriter writer_;
  uint64_t reading_ns_ = 0;
  // It comes last, since its worker uses the writer.
  std::unique_ptr<WaitReader> reader_;
};

}  // namespace

StatusOr<std::unique_ptr<Source>> CreateWallTimeSource(const SourceContext& context,
                                                       const StackOptions& stacks) {
  const v1::SamplesSpec& spec = context.spec.samples();
  const std::string_view event = spec.wall() ? kWallEvent : "off-cpu";
  const uint32_t frequency = spec.frequency() != 0 ? spec.frequency() : kDefaultFrequency;
  const v1::Grant grant_before = context.grant;
  auto source = std::make_unique<WallTimeSource>(context, event);
  const Status opened = source->Open(context, {.lists_preemptions = spec.wall(),
                                               .frequency = spec.wall() ? frequency : 0,
                                               .stacks = stacks});
  if (!opened.ok()) {
    context.grant = grant_before;
    return opened;
  }
  Properties* properties = context.grant.mutable_properties();
  SetProperty(properties, "event", event);
  SetProperty(properties, "unwind", spec.unwind().empty() ? "auto" : spec.unwind());
  SetProperty(properties, "stack_bytes", uint64_t{stacks.stack_bytes});
  if (!spec.wall()) SetProperty(properties, "attach", "bpf");
  return source;
}

}  // namespace tracerd::sources::samples
