// Counters on each thread of a target. The kernel adds in those that a thread goes on to start.
#include "daemon/kernel/perf/attach.h"
#include "daemon/sources/counters/counter_sites.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::counters {
namespace {

class TaskSites final : public CounterSites {
 public:
  TaskSites(const SourceContext& context, CounterPlan& plan)
      : context_(context), plan_(plan), cpus_(CpusOfTasks(context)) {}

  Status Attach() {
    const AttachSteps steps{.begin = [this](size_t threads) { return Begin(threads); },
                            .open = [this](ThreadId thread) { return Open(thread.tid); }};
    ASSIGN_OR_RETURN(const Attached attached,
                     AttachToThreads(context_.caller, context_.target, steps));
    if (attached.uncertain != 0) {
      *context_.grant.add_notes() = MakeNote(
          "attach_race", fmt::format("{} threads started while the counters were being opened, and "
                                     "may be left out; none is counted twice",
                                     attached.uncertain));
    }
    return OkStatus();
  }

  Status Switch(bool on) override {
    // A new thread copies its creator's enabled state just before the ioctl can reach it, so it can
    // miss the first round.
    for (int round = 0; round < 2; ++round) {
      for (Site& site : sites_) RETURN_IF_ERROR(site.set.Switch(on));
    }
    return OkStatus();
  }

  bool Collect(CounterTally& tally) override {
    NoteNewCpus();
    bool whole = true;
    for (Site& site : sites_) {
      CounterPlace place;
      if (context_.spec.counters().per_cpu()) place.cpu = site.cpu;
      whole &= site.set.Collect(tally.At(place).readings);
    }
    return whole;
  }

 private:
  struct Site {
    int cpu;
    CounterSet set;
  };

  Status Begin(size_t threads) {
    sites_.clear();
    fds_ = {};
    size_t fds = 0;
    for (const int cpu : cpus_) fds += threads * CounterSet::Fds(plan_, {.tid = 0, .cpu = cpu});
    auto allowance = context_.quotas.Acquire(context_.caller, Resource::kFds, fds);
    if (!allowance.ok()) {
      return WithContext(allowance.status(), fmt::format("counting {} events on {} threads",
                                                         plan_.events.size(), threads));
    }
    fds_ = *std::move(allowance);
    return OkStatus();
  }

  Status Open(pid_t tid) {
    const CounterMode mode{.inherit = context_.target.kind == Target::kProcesses,
                           .threads_only = context_.target.children == Target::kNoChildren,
                           .enable_on_exec = StartsAtExec(context_)};
    for (const int cpu : cpus_) {
      ASSIGN_OR_RETURN(CounterSet set, OpenReadable({.tid = tid, .cpu = cpu}, mode));
      sites_.push_back({cpu, std::move(set)});
    }
    return OkStatus();
  }

  // A child that is forked between two members of a group has only part of it, and for as long as
  // it lives the kernel refuses to read that group.
  StatusOr<CounterSet> OpenReadable(PerfPlace place, CounterMode mode) {
    constexpr int kMaxAttempts = 3;
    const bool has_groups = std::any_of(plan_.lanes.begin(), plan_.lanes.end(),
                                        [](const auto& lane) { return lane.members.size() > 1; });
    std::vector<CounterReading> ignored(plan_.events.size());
    for (int attempt = 1;; ++attempt) {
      ASSIGN_OR_RETURN(CounterSet set, CounterSet::Open(plan_, place, mode));
      if (!has_groups || attempt == kMaxAttempts || set.Collect(ignored)) return set;
    }
  }

  // Events opened now would miss the threads that have started since the attach.
  void NoteNewCpus() {
    if (cpus_ == std::vector{-1}) return;
    for (const int cpu : CpusOfTasks(context_)) {
      if (std::find(cpus_.begin(), cpus_.end(), cpu) != cpus_.end()) continue;
      cpus_.push_back(cpu);
      context_.builder.AddNote(
          "cpu_not_counted",
          fmt::format("CPU {} came online after the start and is not counted", cpu));
    }
  }

  const SourceContext context_;
  CounterPlan& plan_;
  std::vector<int> cpus_;
  Allowance fds_;
  std::vector<Site> sites_;
};

}  // namespace

std::vector<int> CpusOfTasks(const SourceContext& context) {
  if (context.target.cpus.empty() && !context.spec.counters().per_cpu()) return {-1};
  const std::vector<uint32_t> cpus = context.Cpus();
  return {cpus.begin(), cpus.end()};
}

OpenedSites OpenTaskSites(const SourceContext& context, CounterPlan& plan) {
  auto sites = std::make_unique<TaskSites>(context, plan);
  RETURN_IF_ERROR(sites->Attach());
  return sites;
}

}  // namespace tracerd::sources::counters
