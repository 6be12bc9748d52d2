// Kernel calls that the daemon pairs, from a record of each hit of a kprobe.
#include "daemon/sources/latency/call_probes.h"
#include "daemon/sources/latency/kernel_call_namer.h"
#include "daemon/sources/latency/recorded_calls.h"
#include "daemon/stacks/sample_stacks.h"

namespace tracerd::sources::latency {
namespace {

class RecordedKernelSource final : public RecordedCalls, PerfSink {
 public:
  explicit RecordedKernelSource(const std::shared_ptr<CallSetup>& setup)
      : RecordedCalls(setup, CallPairing::kKernelReturnProbes, writer_),
        PerfSink(setup->context.builder),
        namer_(context_.builder),
        writer_(context_.builder, request_, setup_->plan, namer_) {}

  Status Open() {
    ASSIGN_OR_RETURN(probes_, DefineKernelProbes(setup_->plan, !request_.count_only,
                                                 [&](auto index) { return Fetches(index); }));
    PerfRequest request;
    for (const ProbeDefinition* probe : probes_.All()) {
      layouts_.try_emplace(probe->format().id, probe->format());
      request.events.push_back(RecordedEvent(probe->format().id));
    }
    if (request_.stack) {
      RequestStacks({.unwind = StackOptions::kFramePointers, .user = false},
                    request.events.front().attr);
    }
    ASSIGN_OR_RETURN(reader_, PerfReader::Open(context_, std::move(request)));
    return OkStatus();
  }

 private:
  Status Start() override {
    BeforeStart();
    return reader_->Start();
  }
  Status Pause() override {
    BeforePause();
    return reader_->Pause();
  }
  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    return AfterDrain(reader_->Drain(now_ns, *this));
  }
  void Stop(v1::Totals& totals) override {
    BeforePause();
    reader_->Stop(*this, totals);
    missed_ += CountMissedCalls(probes_);
    AddTotal(totals, "probe_hits", hits_);
    AfterStop(totals);
  }

  void AddWakeups(std::vector<int>& fds) const override { reader_->AddWakeups(fds); }

  PerfReader& reader() const override { return *reader_; }
  void ReadUpTo(uint64_t time_ns) override { reader_->Drain(time_ns, *this); }

  void OnSample(const PerfSample& sample) override {
    if (sample.raw.size() < kRecordHeaderSize) return;
    const auto layout = layouts_.find(RecordType(sample.raw.data()));
    if (layout == layouts_.end() || !Take(sample, layout->second)) return;
    ++hits_;
    if (!hit_.index) {
      orphans_ += !pairing_.Exit(hit_.stack, hit_.position, hit_.return_address);
    } else if (*hit_.index < setup_->plan.functions.size()) {
      Enter(*hit_.index);
    }
  }

  void OnLoss(std::optional<uint64_t> count, uint64_t time_ns, uint32_t cpu) override {
    AddLoss(count, time_ns, cpu);
  }

  void OnReturned(const OpenCall& call) override {
    AddReturned(call, sample_->time_ns - std::min(sample_->time_ns, call.start_ns), true);
  }

  CallerSite CallerOfHit() override { return {.return_address = hit_.return_address}; }

  uint32_t AddStack(const OpenCall& call) override {
    return namer_.AddStack(setup_->plan.functions[call.function], hit_.return_address,
                           sample_->kernel_chain, max_chain_frames_);
  }

  const size_t max_chain_frames_ = MaxCallchainFrames();
  KernelCallNamer namer_;
  CallWriter writer_;
  CallProbes probes_;
  // By a record's type.
  std::map<uint32_t, HitLayout> layouts_;
  // After the probes, which cannot be removed while it has them open.
  std::unique_ptr<PerfReader> reader_;
  uint64_t hits_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<Source>> MakeRecordedKernelSource(std::shared_ptr<CallSetup> setup) {
  auto source = std::make_unique<RecordedKernelSource>(setup);
  RETURN_IF_ERROR(source->Open());
  return source;
}

}  // namespace tracerd::sources::latency
