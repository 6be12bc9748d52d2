// Serves a reader of many threads with a few events on each CPU, where per-task events would take
// an fd for every thread, CPU and event.
//
// No other task leaves a record, so none can show in a result or in a count of losses. A BPF
// program drops their samples before the kernel writes them. The kernel cannot filter its own
// side-band, switch or uprobe records, so none is asked for: programs write those for the target
// alone.
#pragma once

#include <memory>

#include "daemon/kernel/bpf/target_filter.h"
#include "daemon/kernel/perf/perf_reader.h"

struct event_filter_bpf;
struct hit_plan;

namespace tracerd::inline perf {

class EventFilter {
 public:
  // Whether this kernel takes the programs. The first call tries them.
  static Status Check();
  // False if an event cannot be filtered, or if its samples would depend on what others do.
  static bool CanServe(const PerfRequest& request);
  // The context's objects must outlive it. Nothing passes until Follow. With
  // `only_samples`, the side band comes from events on each task.
  static StatusOr<std::unique_ptr<EventFilter>> Create(const SourceContext& context,
                                                       const PerfRequest& request,
                                                       bool only_samples = false);
  ~EventFilter();

  // What to open on a whole CPU in place of the request's events, and of the side-band event.
  std::vector<PerfEventRequest> EventsOn(uint32_t cpu, std::vector<PerfEventRequest> events) const;
  PerfEventRequest SideBandOn(uint32_t cpu) const;
  // Call it once, when the side-band events are open.
  Status Follow();

  // The program that records a uprobe's hits, as the request's `is_uprobe` events. It knows a site
  // by the constant in its last field, whose upper half is the number of its planting.
  StatusOr<Fd> HitProgram() const;
  Status AddHitPlan(uint64_t origin, const hit_plan& plan) const;
  void RemoveHitPlan(uint64_t origin) const;
  // Hits are recorded for the plantings up to this one.
  void EnablePlanting(uint32_t number) const;

  // Reports what has been missed since the last call.
  void ReportLosses(PerfSink& sink);

 private:
  explicit EventFilter(const SourceContext& context);

  Status Load(const SourceContext& context, const PerfRequest& request, bool only_samples);
  Status CallHook(const PerfRequest& request) const;

  const Target& target_;
  // The processes of the target, since any thread may change what a sampled one runs.
  Target processes_;
  const uint32_t cpus_;
  Allowance fds_;
  Allowance memory_;
  Allowance sample_rate_;
  std::unique_ptr<TargetFilter> members_;
  event_filter_bpf* object_ = nullptr;
  uint64_t reported_hits_ = 0;
  uint64_t reported_children_ = 0;
};

// Whether a filter's program writes this event's samples. It then takes one more fd on each CPU,
// and a sample's address is in its raw data.
bool IsRelayed(const perf_event_attr& attr);
void ReadRelayedAddress(PerfSample& sample);

// For a sample of an event that stands in for one with `context_switch`: the thread that came onto
// the CPU. There is no record of one that leaves, and no sample of one that is preempted.
PerfSwitch ReadFilteredSwitch(const PerfSample& sample, uint32_t cpu);

}  // namespace tracerd::inline perf
