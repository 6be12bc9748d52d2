// A plan's events, open at one place: a thread, a CPU, or a thread or cgroup on a CPU.
#pragma once

#include <span>
#include <vector>

#include "daemon/kernel/perf/perf_open.h"
#include "daemon/sources/counters/counter_plan.h"

namespace tracerd::sources::counters {

struct CounterMode {
  // Also count the threads and processes that the thread starts.
  bool inherit = false;
  // With `inherit`: count new threads, but not child processes.
  bool threads_only = false;
  bool enable_on_exec = false;
};

class CounterSet {
 public:
  // Opens the plan's events, disabled. Events that the kernel refuses are recorded in `plan`, which
  // must outlive the set; the rest still count.
  static StatusOr<CounterSet> Open(CounterPlan& plan, PerfPlace place, CounterMode mode = {});
  // The most fds that Open takes.
  static size_t Fds(const CounterPlan& plan, PerfPlace place);

  // Each event's index in the plan, and its fd.
  std::vector<std::pair<size_t, int>> ListCounters() const;

  Status Switch(bool on);
  // Adds what each event has counted since the last call. False if some event could not be read;
  // a later call makes up for it.
  bool Collect(std::span<CounterReading> readings);

 private:
  struct Counter {
    size_t event = 0;
    Fd fd;
    KernelCount last;
  };
  struct Group {
    // The leader first.
    std::vector<Counter> counters;
    bool hardware = false;
    bool host_wide = false;
  };

  static StatusOr<Group> OpenLane(CounterPlan& plan, CounterLane& lane, PerfPlace place,
                                  CounterMode mode);
  // Aborted if `may_retry` and a member failed in a way that a new leader could cure.
  static Status OpenMembers(CounterPlan& plan, CounterLane& lane, PerfPlace place, CounterMode mode,
                            bool may_retry, Group& group);
  // False, with no deltas, if the kernel gave no reading.
  static bool ReadDeltas(Group& group, std::vector<KernelCount>& deltas);

  std::vector<Group> groups_;
  bool task_on_one_cpu_ = false;
  // A software event, which runs for just as long as the task is on the set's CPU.
  Group presence_;
};

// A message for why the kernel refused to count an event; empty if `error` has another cause.
std::string DescribeRefusal(int error, const perf_event_attr& attr);

// Opens `attr` with perf's fallbacks: it lowers the precision of ":P", and clears exclude_guest on
// a PMU that cannot tell guests apart.
StatusOr<Fd> OpenAdjusting(perf_event_attr& attr, const PerfEvent& event, PerfPlace place,
                           int group_leader = -1);

}  // namespace tracerd::sources::counters
