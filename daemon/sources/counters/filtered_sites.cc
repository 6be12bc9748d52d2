// For a target of very many threads. Each counter on a thread takes an fd, so the events that the
// kernel raises one at a time are opened on each CPU instead, and a BPF program counts the
// target's.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/ioctl.h>

#include "bpf/filtered_counts.skel.h"
#include "daemon/host/cpus.h"
#include "daemon/kernel/bpf/relocation_types.h"
#include "daemon/kernel/bpf/target_filter.h"
#include "daemon/sources/counters/counter_sites.h"
#include "daemon/tasks/target_size.h"

namespace tracerd::sources::counters {
namespace {

constexpr size_t kManyThreads = 1024;
constexpr uint64_t kCpuCheckPeriodNs = 500 * kMillisecond;
// The maps and the program.
constexpr size_t kFixedFds = 8;

bool CanFilter(const CounterLane& lane) {
  if (lane.members.size() != 1) return false;
  const perf_event_attr& attr = lane.members.front().attr;
  return attr.type == PERF_TYPE_SOFTWARE && attr.config >= PERF_COUNT_SW_PAGE_FAULTS &&
         attr.config <= PERF_COUNT_SW_EMULATION_FAULTS;
}

class FilteredSites final : public CounterSites {
 public:
  explicit FilteredSites(const SourceContext& context) : context_(context) {}
  ~FilteredSites() override { filtered_counts_bpf__destroy(object_); }

  Status Open(const CounterPlan& plan) {
    for (const CounterLane& lane : plan.lanes) {
      if (CanFilter(lane)) members_.push_back(lane.members.front());
    }
    const size_t events = members_.size() * PossibleCpus().size();
    ASSIGN_OR_RETURN(fds_,
                     context_.quotas.Acquire(context_.caller, Resource::kFds, events + kFixedFds));
    ASSIGN_OR_RETURN(rate_, context_.quotas.Acquire(context_.caller, Resource::kSampleRate,
                                                    members_.size() * kHostWideProgramRate));
    ASSIGN_OR_RETURN(filter_, TargetFilter::Create(context_));
    const RelocationTypes types;
    object_ = filtered_counts_bpf__open_opts(types.options());
    if (object_ == nullptr) return ErrnoError(errno, "cannot open a BPF program");
    RETURN_IF_ERROR(types.Prepare(object_->obj));
    RETURN_IF_ERROR(filter_->ShareWith(object_->obj));
    bpf_map__set_max_entries(object_->maps.counts, events);
    if (const int error = filtered_counts_bpf__load(object_); error != 0) {
      return ErrnoError(-error, "the kernel refuses the BPF program");
    }
    RETURN_IF_ERROR(filter_->Follow());
    for (const uint32_t cpu : context_.Cpus()) RETURN_IF_ERROR(OpenOn(cpu));
    return OkStatus();
  }

  // The threads count the other events.
  Status OpenTheRest(CounterPlan& plan) {
    for (CounterLane& lane : plan.lanes) lane.is_filtered = CanFilter(lane);
    ASSIGN_OR_RETURN(others_, OpenTaskSites(context_, plan));
    return OkStatus();
  }

  Status Switch(bool on) override {
    RETURN_IF_ERROR(others_->Switch(on));
    is_on_ = on;
    collected_ns_ = on ? NowNs() : collected_ns_;
    for (const auto& [cpu, counters] : cpus_) SwitchEach(counters);
    return OkStatus();
  }

  bool Collect(CounterTally& tally) override {
    const uint64_t now_ns = NowNs();
    const uint64_t elapsed_ns = now_ns - std::exchange(collected_ns_, now_ns);
    for (auto& [cpu, counters] : cpus_) {
      CounterPlace place;
      if (context_.spec.counters().per_cpu()) place.cpu = static_cast<int>(cpu);
      for (Counter& counter : counters) {
        uint64_t count = counter.last;
        bpf_map_lookup_elem(counts_fd(), &counter.id, &count);
        tally.At(place).readings[counter.event] += CounterReading::Scaled(
            count - std::exchange(counter.last, count), elapsed_ns, elapsed_ns);
      }
    }
    return others_->Collect(tally) && filter_->unfollowed() == 0;
  }

  // A CPU's events end for good when it goes offline.
  uint64_t Follow(uint64_t now_ns, CounterTally& tally) override {
    if (now_ns < check_ns_) return check_ns_;
    const std::vector<uint32_t> online = context_.Cpus();
    const auto is_offline = [&](const auto& cpu) { return !std::ranges::count(online, cpu.first); };
    if (std::ranges::any_of(cpus_, is_offline)) Collect(tally);
    std::erase_if(cpus_, [&](const auto& cpu) {
      if (!is_offline(cpu)) return false;
      for (const Counter& counter : cpu.second) bpf_map_delete_elem(counts_fd(), &counter.id);
      return true;
    });
    for (const uint32_t cpu : online) {
      if (cpus_.contains(cpu)) continue;
      const bool is_counted = OpenOn(cpu).ok();
      context_.builder.AddNote(
          "cpu_not_counted", fmt::format("CPU {} came online, and some events are missing on it{}",
                                         cpu, is_counted ? " until now" : ""));
    }
    return check_ns_ = now_ns + kCpuCheckPeriodNs;
  }

 private:
  struct Counter {
    size_t event = 0;
    Fd fd;
    uint64_t id = 0;
    uint64_t last = 0;
  };

  int counts_fd() const { return bpf_map__fd(object_->maps.counts); }

  void SwitchEach(const std::vector<Counter>& counters) const {
    for (const Counter& counter : counters) {
      ioctl(counter.fd.get(), is_on_ ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    }
  }

  // The events' own counts take in every task, and are never read.
  Status OpenOn(uint32_t cpu) {
    std::vector<Counter>& counters = cpus_[cpu];
    for (const CounterLane::Member& member : members_) {
      perf_event_attr attr = member.attr;
      attr.disabled = true;
      attr.sample_period = 1;
      Counter counter{.event = member.event};
      ASSIGN_OR_RETURN(counter.fd,
                       OpenPerfEvent(attr, {.cpu = static_cast<int>(cpu)}, "a CPU-wide counter"));
      const int program = bpf_program__fd(object_->progs.tracerd_count);
      if (ioctl(counter.fd.get(), PERF_EVENT_IOC_ID, &counter.id) != 0 ||
          bpf_map_update_elem(counts_fd(), &counter.id, &counter.last, BPF_ANY) != 0 ||
          ioctl(counter.fd.get(), PERF_EVENT_IOC_SET_BPF, program) != 0) {
        return ErrnoError(errno, "cannot attach a BPF program to a counter");
      }
      counters.push_back(std::move(counter));
    }
    SwitchEach(counters);
    return OkStatus();
  }

  const SourceContext context_;
  std::vector<CounterLane::Member> members_;
  Allowance fds_;
  Allowance rate_;
  std::unique_ptr<TargetFilter> filter_;
  filtered_counts_bpf* object_ = nullptr;
  std::map<uint32_t, std::vector<Counter>> cpus_;
  std::unique_ptr<CounterSites> others_;
  bool is_on_ = false;
  uint64_t collected_ns_ = 0;
  uint64_t check_ns_ = 0;
};

}  // namespace

OpenedSites OpenFilteredSites(const SourceContext& context, CounterPlan& plan) {
  const Target& target = context.target;
  if (target.kind != Target::kProcesses || target.from_exec) return OpenTaskSites(context, plan);
  if (CountTargetThreads(target) < kManyThreads) {
    OpenedSites on_threads = OpenTaskSites(context, plan);
    if (!absl::IsResourceExhausted(on_threads.status())) return on_threads;
  }
  // This finds the events that the host lacks, so that no quota is taken for them.
  CounterSet::Open(plan, {.tid = 0}).IgnoreError();
  auto sites = std::make_unique<FilteredSites>(context);
  if (std::ranges::none_of(plan.lanes, CanFilter) || !sites->Open(plan).ok()) {
    sites.reset();
    return OpenTaskSites(context, plan);
  }
  RETURN_IF_ERROR(sites->OpenTheRest(plan));
  return sites;
}

}  // namespace tracerd::sources::counters
