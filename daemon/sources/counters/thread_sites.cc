// Counters kept apart by thread. The kernel gives only the sum of an inherited event's copies, so
// each thread gets events of its own as soon as it is seen in /proc. What threads did before that
// is the difference from a second, inherited set, and goes in a row with tid 0. That set has only
// the software events: more hardware events would be multiplexed with the threads' own.
#include <set>

#include "daemon/host/proc.h"
#include "daemon/kernel/perf/attach.h"
#include "daemon/policy/access.h"
#include "daemon/sources/counters/counter_sites.h"
#include "daemon/tasks/target_processes.h"
#include "lib/base/text.h"
#include "lib/perf/perf_attr.h"

namespace tracerd::sources::counters {
namespace {

constexpr uint64_t kMinScanIntervalNs = 5 * kMillisecond;
// Scanning for threads uses at most 1/kScanDutyCycle of a CPU.
constexpr uint64_t kScanDutyCycle = 30;

// The plan's software events, each by itself, and a last event that only keeps time.
CounterPlan SoftwarePlan(const CounterPlan& plan) {
  std::vector<EventGroup> groups;
  for (PerfEvent event : plan.events) {
    std::erase_if(event.encodings, [](const auto& one) { return !IsSoftwareEvent(one.attr); });
    groups.push_back({std::move(event)});
  }
  const EventEncoding timer{.attr = MakePerfAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY)};
  groups.push_back({{.name = "dummy", .encodings = {timer}}});
  return CounterPlan::Make(std::move(groups));
}

class ThreadSites final : public CounterSites {
 public:
  ThreadSites(const SourceContext& context, CounterPlan& plan)
      : context_(context),
        plan_(plan),
        cpus_(CpusOfTasks(context)),
        software_plan_(SoftwarePlan(plan)),
        inherited_total_(software_plan_.events.size()),
        sent_(software_plan_.events.size()) {}

  Status Attach() {
    const Target& target = context_.target;
    if (target.kind == Target::kProcesses) {
      ASSIGN_OR_RETURN(inherited_, OpenTaskSites(context_, software_plan_));
      for (const pid_t pid : target.ids) {
        for (const pid_t tid : ListThreads(pid)) {
          for (const pid_t child : ListChildren(pid, tid)) older_children_.insert(child);
        }
      }
      for (const pid_t pid : ListTargetProcesses(context_.caller, target)) processes_.insert(pid);
    }
    const auto begin = [this](size_t threads) {
      threads_.clear();
      return context_.quotas.Acquire(context_.caller, Resource::kFds, threads * FdsEach()).status();
    };
    const auto open = [this](ThreadId id) {
      ASSIGN_OR_RETURN(threads_[id], Open(id, {.enable_on_exec = StartsAtExec(context_)}));
      return OkStatus();
    };
    on_ = StartsAtExec(context_);
    return AttachToThreads(context_.caller, target, {begin, open}).status();
  }

  // The inherited set is enabled after the per-thread sets, and disabled and read before them, so
  // the difference never overstates what was missed.
  Status Switch(bool on) override {
    on_ = on;
    if (inherited_ && !on) RETURN_IF_ERROR(inherited_->Switch(false));
    for (auto& [id, thread] : threads_) {
      for (CounterSet& set : thread.sets) RETURN_IF_ERROR(set.Switch(on));
    }
    return inherited_ && on ? inherited_->Switch(true) : OkStatus();
  }

  bool Collect(CounterTally& tally) override {
    bool whole = !inherited_ || inherited_->Collect(inherited_total_);
    for (auto& [id, thread] : threads_) {
      Rename(id, thread);
      whole &= CollectThread(id, thread, tally);
    }
    if (inherited_) CollectRemainder(tally);
    return whole;
  }

  uint64_t Follow(uint64_t now_ns, CounterTally& tally) override {
    if (!inherited_) return kNever;
    if (now_ns < next_scan_ns_) return next_scan_ns_;
    const uint64_t start_ns = ClockNs(CLOCK_THREAD_CPUTIME_ID);
    const std::set<ThreadId> living = Scan();
    for (auto entry = threads_.begin(); entry != threads_.end();) {
      if (living.contains(entry->first)) {
        ++entry;
        continue;
      }
      CollectThread(entry->first, entry->second, tally);
      entry = threads_.erase(entry);
    }
    for (const ThreadId& id : living) {
      if (!threads_.contains(id)) Adopt(id);
      Rename(id, threads_[id]);
    }
    const uint64_t spent_ns = ClockNs(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    next_scan_ns_ = NowNs() + std::max(kMinScanIntervalNs, spent_ns * kScanDutyCycle);
    return next_scan_ns_;
  }

 private:
  struct Thread {
    Allowance fds;
    // None for a thread that could not be followed.
    std::vector<CounterSet> sets;
    std::string comm;
  };

  size_t FdsEach() const {
    size_t fds = 0;
    for (const int cpu : cpus_) fds += CounterSet::Fds(plan_, {.tid = 0, .cpu = cpu});
    return fds;
  }

  StatusOr<Thread> Open(ThreadId id, CounterMode mode) {
    Thread thread{.comm = ReadComm(id.tid).value_or("")};
    ASSIGN_OR_RETURN(thread.fds,
                     context_.quotas.Acquire(context_.caller, Resource::kFds, FdsEach()));
    for (const int cpu : cpus_) {
      ASSIGN_OR_RETURN(CounterSet set, CounterSet::Open(plan_, {.tid = id.tid, .cpu = cpu}, mode));
      thread.sets.push_back(std::move(set));
    }
    return thread;
  }

  // If the thread's events cannot be opened, for lack of fds or access, its counts stay in the row
  // with tid 0.
  void Adopt(ThreadId id) {
    Thread thread;
    const auto open = [&](ThreadId) {
      ASSIGN_OR_RETURN(thread, Open(id, {}));
      return OkStatus();
    };
    const AttachSteps steps{[](size_t) { return OkStatus(); }, open};
    const Target alone{.kind = Target::kThreads, .ids = {id.tid}};
    if (!AttachToThreads(context_.caller, alone, steps).ok()) thread = {};
    for (CounterSet& set : thread.sets) set.Switch(on_).IgnoreError();
    threads_[id] = std::move(thread);
  }

  void Rename(ThreadId id, Thread& thread) const {
    if (thread.sets.empty()) return;
    auto comm = ReadComm(id.tid);
    if (comm.ok() && *comm != thread.comm && MayTrace(context_.caller, id.tid).ok()) {
      thread.comm = *std::move(comm);
    }
  }

  std::set<ThreadId> Scan() {
    std::set<ThreadId> living;
    std::vector<pid_t> queue(processes_.begin(), processes_.end());
    for (size_t i = 0; i < queue.size(); ++i) {
      const pid_t pid = queue[i];
      const std::vector<pid_t> tids = ListThreads(pid);
      if (tids.empty()) processes_.erase(pid);
      for (const pid_t tid : tids) {
        living.insert({pid, tid});
        if (!context_.target.follows_children()) continue;
        for (const pid_t child : ListChildren(pid, tid)) {
          if (older_children_.contains(child)) continue;
          if (processes_.insert(child).second) queue.push_back(child);
        }
      }
    }
    return living;
  }

  bool CollectThread(ThreadId id, Thread& thread, CounterTally& tally) {
    if (thread.sets.empty()) return true;
    std::vector<CounterReading> readings(plan_.events.size());
    bool whole = true;
    for (CounterSet& set : thread.sets) whole &= set.Collect(readings);

    CounterTally::Row& row = tally.At({.pid = uint32_t(id.pid), .tid = uint32_t(id.tid)});
    row.comm = thread.comm;
    uint64_t ran_ns = 0;
    for (size_t event = 0; event < readings.size(); ++event) {
      row.readings[event] += readings[event];
      sent_[event] += readings[event];
      ran_ns = std::max(ran_ns, readings[event].enabled_ns - readings[event].elsewhere_ns);
    }
    sent_.back() += {.running_ns = ran_ns};
    return whole;
  }

  void CollectRemainder(CounterTally& tally) {
    std::vector<CounterReading> missed = inherited_total_.At({}).readings;
    for (size_t event = 0; event < missed.size(); ++event) missed[event] -= sent_[event];
    const uint64_t missed_ns = missed.back().running_ns;
    if (missed_ns == 0) return;
    sent_.back() += {.running_ns = missed_ns};

    CounterTally::Row& row = tally.At({.tid = 0});
    row.comm = "[new threads]";
    for (size_t event = 0; event < row.readings.size(); ++event) {
      const bool is_known = !software_plan_.events[event].encodings.empty();
      const uint64_t count = missed[event].raw;
      const auto reading = CounterReading::Scaled(count, missed_ns, is_known ? missed_ns : 0);
      row.readings[event] += reading;
      sent_[event] += reading;
    }
  }

  const SourceContext context_;
  CounterPlan& plan_;
  const std::vector<int> cpus_;
  std::map<ThreadId, Thread> threads_;
  std::set<pid_t> processes_;
  // Children from before the attach. Those that belong to the target are in `processes_` already.
  std::set<pid_t> older_children_;
  uint64_t next_scan_ns_ = 0;
  bool on_ = false;

  CounterPlan software_plan_;
  std::unique_ptr<CounterSites> inherited_;
  CounterTally inherited_total_;
  // The sums of all rows so far, for each event of the software plan.
  std::vector<CounterReading> sent_;
};

}  // namespace

OpenedSites OpenThreadSites(const SourceContext& context, CounterPlan& plan) {
  auto sites = std::make_unique<ThreadSites>(context, plan);
  RETURN_IF_ERROR(sites->Attach());
  return sites;
}

}  // namespace tracerd::sources::counters
