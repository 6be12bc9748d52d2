// All the places where a target's counters are open, kept up as CPUs and threads come and go.
#pragma once

#include <map>
#include <memory>

#include "daemon/source/source.h"
#include "daemon/sources/counters/counter_set.h"

namespace tracerd::sources::counters {

// What has been counted and not yet sent.
class CounterTally {
 public:
  struct Row {
    std::string comm;
    // One for each event.
    std::vector<CounterReading> readings;
  };

  explicit CounterTally(size_t events) : events_(events) {}

  Row& At(const CounterPlace& place) {
    Row& row = rows_[place];
    row.readings.resize(events_);
    return row;
  }
  const std::map<CounterPlace, Row>& rows() const { return rows_; }
  void Clear() { rows_.clear(); }

 private:
  size_t events_;
  std::map<CounterPlace, Row> rows_;
};

class CounterSites {
 public:
  virtual ~CounterSites() = default;

  virtual Status Switch(bool on) = 0;
  // Adds what was counted since the last call. False if some of it could not be read.
  virtual bool Collect(CounterTally& tally) = 0;
  // Opens counters on new CPUs or threads, and collects and closes those of departed ones. Returns
  // when to call it again.
  virtual uint64_t Follow(uint64_t /*now_ns*/, CounterTally& /*tally*/) { return kNever; }
};

using OpenedSites = StatusOr<std::unique_ptr<CounterSites>>;

// These functions open the counters disabled, and keep a reference to `plan`.

// For the whole host or a cgroup: a set on each CPU.
OpenedSites OpenCpuSites(const SourceContext& context, CounterPlan& plan);
// For processes or threads: a set on each thread, inherited by the tasks that it starts.
OpenedSites OpenTaskSites(const SourceContext& context, CounterPlan& plan);
// Like OpenTaskSites, but with fewer fds for each thread if there are very many.
OpenedSites OpenFilteredSites(const SourceContext& context, CounterPlan& plan);
// Like OpenTaskSites, but keeps each thread's counts apart.
OpenedSites OpenThreadSites(const SourceContext& context, CounterPlan& plan);

// Whether the kernel starts the counters at the command's exec, instead of Source::Start.
inline bool StartsAtExec(const SourceContext& context) {
  return context.target.from_exec && !context.session.paused();
}

// The CPUs on which each thread needs a set: just -1, unless the spec narrows or splits by CPU.
std::vector<int> CpusOfTasks(const SourceContext& context);

}  // namespace tracerd::sources::counters
