// The samples source: drains on the session's thread, and leaves unwinding to a worker.
#include "daemon/host/proc.h"
#include "daemon/sources/samples/blocked_threads.h"
#include "daemon/sources/samples/sample_writer.h"
#include "daemon/sources/samples/sampler.h"
#include "daemon/sources/samples/wall_time_source.h"
#include "lib/analysis/cpu_time.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::samples {
namespace {

class SamplesSource final : public Source, private PerfSink {
 public:
  SamplesSource(const SourceContext& context, Sampler& sampler)
      : PerfSink(context.builder),
        context_(context),
        reader_(std::move(sampler.reader)),
        writer_(context.builder, sampler.event, sampler.unit, context.spec.samples().off_cpu()) {}

  Status StartWorker(const StackOptions& options) {
    ASSIGN_OR_RETURN(worker_, StackWorker::Create(context_, options, writer_));
    worker_->Follow(context_, *reader_);
    if (context_.spec.samples().off_cpu()) {
      blocked_.emplace(worker_->queue(), reader_->tasks(), worker_->queue().capacity_bytes());
    }
    return OkStatus();
  }

  Status Start() override {
    RETURN_IF_ERROR(reader_->Start());
    const bool awaits_exec = !std::exchange(started_, true) && context_.target.from_exec;
    if (blocked_ && !awaits_exec) AddBlockedThreads();
    return OkStatus();
  }

  Status Pause() override {
    RETURN_IF_ERROR(reader_->Pause());
    if (blocked_) {
      const uint64_t pause_ns = NowNs();
      while (reader_->watermark_ns() < pause_ns) reader_->Drain(pause_ns, *this);
      blocked_->EndAll(pause_ns);
    }
    return OkStatus();
  }

  void AddSessionNote(BatchBuilder& /*builder*/, std::string_view code,
                      std::string_view text) override {
    OnNote(code, text);
    SendGathered();
  }
  void SendGathered() override { worker_->CatchUp(reader_->watermark_ns()); }
  void AddWakeups(std::vector<int>& fds) const override { reader_->AddWakeups(fds); }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    const uint64_t next_ns = reader_->Drain(now_ns, *this);
    return std::min(next_ns, worker_->SendIfDue(now_ns, reader_->watermark_ns()));
  }

  void Stop(v1::Totals& totals) override {
    reader_->Stop(*this, totals);
    if (blocked_) blocked_->EndAll(reader_->watermark_ns());
    worker_->Finish(reader_->watermark_ns());
    writer_.AddTotals(totals);
    worker_->AddTotals(totals);
    AddTotal(totals, "dropped_samples", worker_->queue().dropped());
  }

 private:
  void AddBlockedThreads() {
    const Target& target = context_.target;
    if (!target.per_task()) return;
    std::vector<pid_t> tids = target.ids;
    if (target.kind == Target::kProcesses) {
      tids.clear();
      for (const auto& [tid, pid] : reader_->tasks().LiveThreads()) {
        if (reader_->Covers(pid, tid)) tids.push_back(tid);
      }
    }
    for (const pid_t tid : tids) {
      blocked_->AddIfBlocked(context_.caller, tid, reader_->attr(0).sample_stack_user);
    }
    worker_->queue().RunErrands(absl::Milliseconds(500));
  }

  void OnSample(const PerfSample& sample) override {
    TaskTable& tasks = reader_->tasks();
    const Task& task = tasks.Find(sample.tid, sample.pid);
    // The idle task waits for nothing, and a dying one does not come back.
    if (blocked_ && (sample.tid <= 0 || task.exited())) return;
    SampleRow row{sample, task.comm()};
    const perf_event_attr& attr = reader_->attr(sample.event);
    if (!attr.freq) row.sample.period = attr.sample_period;
    blocked_ ? blocked_->OnSwitchOutSample(std::move(row))
             : worker_->queue().AddWithMappings(std::move(row), tasks);
  }

  void OnSwitch(const PerfSwitch& change) override {
    if (blocked_) blocked_->OnSwitch(change);
  }
  void OnChange(const TaskChange& change) override {
    worker_->OnChange(change, reader_->tasks());
    if (!blocked_) return;
    if (change.kind == TaskChange::kExec) blocked_->OnExec(change.pid, change.time_ns);
    if (change.kind == TaskChange::kExit) blocked_->OnExit(change.tid);
  }
  void OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) override {
    worker_->queue().AddLoss(kKernelStage, count, time_ns, cpu);
  }
  void OnNote(std::string_view code, std::string_view text) override {
    worker_->queue().AddNote(code, text);
  }

  const SourceContext context_;
  std::unique_ptr<PerfReader> reader_;
  SampleWriter writer_;
  std::unique_ptr<StackWorker> worker_;
  std::optional<BlockedThreads> blocked_;
  bool started_ = false;
};

StatusOr<std::unique_ptr<Source>> Create(const SourceContext& context) {
  const v1::SamplesSpec& spec = context.spec.samples();
  ASSIGN_OR_RETURN(const StackOptions stacks, CheckSamplesSpec(spec));
  if (spec.wall() || spec.off_cpu()) {
    auto source = CreateWallTimeSource(context, stacks);
    if (source.ok() || spec.wall() || absl::IsInvalidArgument(source.status())) return source;
    // Perf events can do without BPF, at the price of a stack for every context switch.
    *context.grant.add_notes() =
        MakeNote("every_switch", fmt::format("taking a stack at every context switch, which is "
                                             "slow: {}",
                                             MessageOf(source.status())));
  }
  ASSIGN_OR_RETURN(Sampler sampler, OpenSampler(context, stacks));
  if (!InFirstPidNamespace())
    SetProperty(context.grant.mutable_properties(), kInPidNamespaceProperty, 1);
  auto source = std::make_unique<SamplesSource>(context, sampler);
  RETURN_IF_ERROR(source->StartWorker(sampler.stacks));
  return source;
}

const Registered<SourceKind> kSamples({.kind = v1::SourceSpec::kSamples, .create = Create});

}  // namespace
}  // namespace tracerd::sources::samples
