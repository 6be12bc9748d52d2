// Turns recorded hits into the results of a latency or calls source, for user and kernel functions.
#pragma once

#include "daemon/kernel/perf/perf_reader.h"
#include "daemon/kernel/probes/hit_record.h"
#include "daemon/sources/latency/call_source.h"
#include "daemon/sources/latency/results.h"

namespace tracerd::sources::latency {

class RecordedCalls : public Source, protected CallPairing::Sink {
 protected:
  // Keeps a reference to `output`, and does not use it yet.
  RecordedCalls(std::shared_ptr<CallSetup> setup, CallPairing::Exits exits, CallOutput& output);

  std::vector<ProbeFetch> Fetches(std::optional<size_t> index) const;
  static PerfEventRequest RecordedEvent(uint64_t tracepoint_id);

  // Makes `sample` the current hit. Returns false if it should be ignored.
  bool Take(const PerfSample& sample, const HitLayout& layout);
  // A call of that function begins at the present hit.
  void Enter(uint32_t function, uint64_t probe_cost_ns = 0);
  // A call has returned at the present hit.
  void AddReturned(const OpenCall& call, uint64_t duration_ns, bool has_value);
  void OnUnfinished(const OpenCall& call) override;
  void AddLoss(std::optional<uint64_t> count, uint64_t time_ns, std::optional<uint32_t> cpu);

  // Subclasses call these around the reader's Start, Pause, Drain and Stop.
  void BeforeStart();
  void BeforePause() { paused_ns_ = std::min(paused_ns_, NowNs()); }
  uint64_t AfterDrain(uint64_t next_ns);
  void AfterStop(v1::Totals& totals);

  virtual PerfReader& reader() const = 0;
  virtual void ReadUpTo(uint64_t time_ns) = 0;
  virtual CallerSite CallerOfHit() = 0;
  // Gives 0 if the output makes the stack, from the call's sample.
  virtual uint32_t AddStack(const OpenCall& /*call*/) { return 0; }

  const std::shared_ptr<CallSetup> setup_;
  const SourceContext& context_;
  const CallRequest& request_;
  CallResults results_;
  CallPairing pairing_;
  const PerfSample* sample_ = nullptr;
  Hit hit_;
  uint64_t orphans_ = 0;
  uint64_t missed_ = 0;

 private:
  void Clear() override;
  void SendGathered() override { results_.SendTotals(); }
  const std::string& Comm();

  // Events are turned off one by one, so later records may be entries without their exits.
  uint64_t paused_ns_ = kNever;
};

}  // namespace tracerd::sources::latency
