// The samples source: drains on the session's thread, and leaves unwinding to a worker.
#include "daemon/host/proc.h"
#include "daemon/sources/samples/blocked_threads.h"
#include "daemon/sources/samples/sampler.h"
#include "daemon/stacks/sample_worker.h"
#include "lib/analysis/cpu_time.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::samples {
namespace {

// Room for the samples that come while a large binary's symbols are first read.
constexpr uint64_t kMaxQueueBytes = 48 * kMiB;
constexpr uint64_t kMinQueueBytes = 2 * kMiB;
// Samples come out in parcels, and for a worker that is woken less often each costs less.
constexpr uint64_t kSendPeriodNs = 200 * kMillisecond;

class SamplesSource final : public Source, private PerfSink {
 public:
  SamplesSource(const SourceContext& context, Sampler sampler, uint64_t queue_bytes,
                Allowance queue_allowance)
      : PerfSink(context.builder),
        context_(context),
        reader_(std::move(sampler.reader)),
        queue_allowance_(std::move(queue_allowance)),
        worker_(context,
                MakeSampleSchema(sampler.event, sampler.unit, context.spec.samples().off_cpu()),
                sampler.stacks, queue_bytes) {
    if (context.spec.samples().off_cpu()) {
      blocked_.emplace(worker_.queue(), reader_->tasks(), queue_bytes);
    }
  }

  Status StartWorker() { return worker_.Start(); }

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

  void AddWakeups(std::vector<int>& fds) const override { reader_->AddWakeups(fds); }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    const uint64_t next_ns = reader_->Drain(now_ns, *this);
    if (now_ns >= send_ns_) {
      worker_.queue().Send(reader_->watermark_ns());
      send_ns_ = now_ns + kSendPeriodNs;
    }
    return next_ns;
  }

  void Stop(v1::Totals& totals) override {
    reader_->Stop(*this, totals);
    if (blocked_) blocked_->EndAll(reader_->watermark_ns());
    worker_.Finish(reader_->watermark_ns(), totals);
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
             : worker_.queue().AddWithMappings(std::move(row), tasks);
  }

  void OnSwitch(const PerfSwitch& change) override {
    if (blocked_) blocked_->OnSwitch(change);
  }
  void OnChange(const TaskChange& change) override {
    if (!blocked_) return;
    if (change.kind == TaskChange::kExec) blocked_->OnExec(change.pid, change.time_ns);
    if (change.kind == TaskChange::kExit) blocked_->OnExit(change.tid);
  }
  void OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) override {
    worker_.queue().AddLoss(kKernelStage, count, time_ns, cpu);
  }
  void OnNote(std::string_view code, std::string_view text) override {
    worker_.queue().AddNote(code, text);
  }

  const SourceContext context_;
  std::unique_ptr<PerfReader> reader_;
  Allowance queue_allowance_;
  SampleWorker worker_;
  std::optional<BlockedThreads> blocked_;
  bool started_ = false;
  uint64_t send_ns_ = 0;
};

StatusOr<std::unique_ptr<Source>> Create(const SourceContext& context) {
  ASSIGN_OR_RETURN(Sampler sampler, OpenSampler(context));
  const uint64_t ring_bytes = FindNumber(context.grant.properties(), "buffer_bytes").value_or(0);
  const uint64_t spare_bytes = context.quotas.Available(context.caller, Resource::kBuffer) / 4;
  const uint64_t queue_bytes =
      std::clamp(std::min(4 * ring_bytes, spare_bytes), kMinQueueBytes, kMaxQueueBytes);
  // The smallest queue is small change beside a session, and must not be what refuses one.
  ASSIGN_OR_RETURN(Allowance allowance, context.quotas.Acquire(context.caller, Resource::kBuffer,
                                                               queue_bytes - kMinQueueBytes));
  SetProperty(context.grant.mutable_properties(), "queue_bytes", queue_bytes);
  if (!InFirstPidNamespace())
    SetProperty(context.grant.mutable_properties(), kInPidNamespaceProperty, 1);
  auto source = std::make_unique<SamplesSource>(context, std::move(sampler), queue_bytes,
                                                std::move(allowance));
  RETURN_IF_ERROR(source->StartWorker());
  return source;
}

const Registered<SourceKind> kSamples({.kind = v1::SourceSpec::kSamples, .create = Create});

}  // namespace
}  // namespace tracerd::sources::samples
