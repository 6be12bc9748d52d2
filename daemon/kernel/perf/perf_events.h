// A request's events, open on a target across its CPUs, with the quota that they use.
#pragma once

#include <deque>
#include <vector>

#include "daemon/kernel/perf/attach.h"
#include "daemon/kernel/perf/event_filter.h"
#include "daemon/kernel/perf/perf_cpu.h"
#include "daemon/kernel/perf/process_tree.h"
#include "daemon/kernel/perf/sample_hook.h"

namespace tracerd::inline perf {

class PerfEvents {
 public:
  // `request` must have been through PrepareEvents.
  PerfEvents(const SourceContext& context, PerfRequest request)
      : context_(context),
        request_(std::move(request)),
        hook_(SampleHook::Create(request_.events)),
        processes_(context.target.follows_children()) {}

  // Opens everything, loads the target's tasks into the table, and fills in the grant.
  Status Open(TaskTable& tasks);
  Status Disable();
  // See the PerfReader methods of the same names.
  Status Start();
  Status Pause();
  Status OpenUprobes(const UprobeSet& set, pid_t tid);
  Status EnableUprobes(uint32_t set);
  void CloseUprobes(uint32_t set);
  std::vector<pid_t> ListProcesses() const;

  void OnChange(const TaskChange& change) { processes_.OnChange(change); }
  // Follows CPUs that go offline and come online. It may add to cpus().
  void FollowCpus(PerfSink& sink);

  std::vector<PerfCpu>& cpus() { return cpus_; }
  const std::vector<PerfCpu>& cpus() const { return cpus_; }
  const PerfRequest& request() const { return request_; }
  const std::shared_ptr<SampleHook>& hook() const { return hook_; }
  const EventIds& ids() const { return ids_; }
  // The events see every task, although the target is some processes.
  bool wider_than_target() const { return !per_task_ && !filter_ && context_.target.per_task(); }
  EventFilter* filter() const { return filter_.get(); }
  // That one, or the one that only the clocks are behind.
  EventFilter* any_filter() const { return filter_ ? filter_.get() : clock_filter_.get(); }

 private:
  bool HasUprobes() const;
  // Sets per_task_ and filter_. Returns why there is no filter, if one was wanted.
  Status ChooseAttachment();
  void WidenClocksIfCheaper();
  Status OpenWideClocks(PerfCpu& cpu);
  RingSizes SizesFor(uint32_t cpu, int halvings) const;
  Status MapRings(const std::vector<uint32_t>& numbers);
  Status AddCpu(uint32_t number);
  Status TakeFds(size_t side_band_places, size_t event_places);
  Status OnEachCpu(const std::function<Status(PerfCpu&)>& open);
  Status AttachPerTask();
  AttachSteps EventSteps();
  Status Reopen();
  void Retire(const std::vector<uint64_t>& ids);
  Status OpenWide(PerfCpu& cpu);
  void CloseWide(PerfCpu& cpu) const;
  Status ResumeOn(uint32_t number);
  void LoadTasks(TaskTable& tasks);
  void Describe() const;

  const SourceContext context_;
  PerfRequest request_;
  const std::shared_ptr<SampleHook> hook_;
  bool per_task_ = false;
  bool enabled_ = false;
  // The events, other than uprobes, are closed for a pause.
  bool closed_ = false;
  // For a target of processes or threads.
  ProcessTree processes_;
  size_t followed_threads_ = 0;
  // The uprobes that are open on every CPU, by set, for a CPU that comes online.
  std::map<uint32_t, std::vector<PerfEventRequest>> wide_uprobes_;
  // (Close time, id) of closed events. An id stays in `ids_` until its records have been read.
  std::deque<std::pair<uint64_t, uint64_t>> closed_ids_;
  size_t first_cpu_count_ = 1;
  // How often the rings were halved to fit a limit.
  int halvings_ = 0;
  std::vector<Allowance> allowances_;
  Allowance fd_allowance_;
  std::unique_ptr<EventFilter> filter_;
  // With per_task_: only the side band is on each task, and the clocks are on each CPU behind this.
  std::unique_ptr<EventFilter> clock_filter_;
  std::vector<PerfCpu> cpus_;
  EventIds ids_;
  // Online CPUs that have already been reported as not covered.
  std::vector<uint32_t> missed_cpus_;
};

}  // namespace tracerd::inline perf
