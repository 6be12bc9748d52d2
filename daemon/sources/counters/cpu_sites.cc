// Counters on each CPU. The kernel ends a CPU's events for good when it goes offline.
#include <sys/stat.h>

#include <cerrno>

#include "daemon/sources/counters/counter_sites.h"
#include "daemon/sources/counters/process_shares.h"
#include "lib/base/units.h"

namespace tracerd::sources::counters {
namespace {

constexpr uint64_t kHotplugCheckNs = 250 * kMillisecond;

// The inode of a sysfs folder that the kernel recreates whenever the CPU comes online, so it also
// reveals a CPU that left and came back between two checks. 0 while the CPU is offline.
uint64_t OnlineEpoch(uint32_t cpu) {
  struct stat info{};
  stat(fmt::format("/sys/devices/system/cpu/cpu{}/topology", cpu).c_str(), &info);
  return info.st_ino;
}

class CpuSites final : public CounterSites {
 public:
  CpuSites(const SourceContext& context, CounterPlan& plan) : context_(context), plan_(plan) {}

  Status OpenAll() {
    const std::vector<uint32_t> cpus = context_.Cpus();
    if (context_.target.kind == Target::kCgroup && !cpus.empty()) {
      // Test the cgroup with a dummy event first, since a refused cgroup has the same errno as an
      // unsupported event.
      const perf_event_attr dummy = MakePerfAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
      RETURN_IF_ERROR(OpenPerfEvent(dummy, PlaceOf(cpus.front()), "counters").status());
    }
    if (!context_.session.by().empty()) {
      ASSIGN_OR_RETURN(shares_, ProcessShares::Create(context_, plan_));
    }
    size_t fds = 0;
    for (const uint32_t cpu : cpus) fds += CounterSet::Fds(plan_, PlaceOf(cpu));
    // Check the total first, so that a refusal states the need of all CPUs.
    RETURN_IF_ERROR(context_.quotas.Acquire(context_.caller, Resource::kFds, fds).status());
    for (const uint32_t cpu : cpus) {
      const Status status = Open(cpu);
      if (ErrnoOf(status) != ENODEV) RETURN_IF_ERROR(status);
    }
    checked_ns_ = NowNs();
    return OkStatus();
  }

  Status Switch(bool on) override {
    on_ = on;
    if (shares_ && on) RETURN_IF_ERROR(shares_->Switch(true));
    for (auto& [cpu, site] : sites_) RETURN_IF_ERROR(site.set.Switch(on));
    return shares_ ? shares_->Switch(on) : OkStatus();
  }

  bool Collect(CounterTally& tally) override {
    FollowHotplug(NowNs(), tally);
    bool whole = true;
    for (auto& [cpu, site] : sites_) whole &= site.set.Collect(ReadingsOf(cpu, tally));
    if (shares_) {
      shares_->Collect(context_.Cpus(), unshared_.At({}).readings, tally);
      unshared_.Clear();
    }
    return whole;
  }

  uint64_t Follow(uint64_t now_ns, CounterTally& tally) override {
    if (now_ns >= checked_ns_ + kHotplugCheckNs) FollowHotplug(now_ns, tally);
    return checked_ns_ + kHotplugCheckNs;
  }

 private:
  struct Site {
    Allowance fds;
    CounterSet set;
    uint64_t epoch = 0;
  };

  PerfPlace PlaceOf(uint32_t cpu) const {
    return {.cpu = static_cast<int>(cpu), .cgroup = context_.target.cgroup.get()};
  }

  std::span<CounterReading> ReadingsOf(uint32_t cpu, CounterTally& tally) {
    if (shares_) return unshared_.At({}).readings;
    CounterPlace place;
    if (context_.spec.counters().per_cpu()) place.cpu = cpu;
    return tally.At(place).readings;
  }

  Status Open(uint32_t cpu) {
    Site site{.epoch = OnlineEpoch(cpu)};
    ASSIGN_OR_RETURN(site.fds, context_.quotas.Acquire(context_.caller, Resource::kFds,
                                                       CounterSet::Fds(plan_, PlaceOf(cpu))));
    ASSIGN_OR_RETURN(site.set, CounterSet::Open(plan_, PlaceOf(cpu)));
    if (shares_) RETURN_IF_ERROR(shares_->AddCpu(cpu, site.set));
    if (on_) RETURN_IF_ERROR(site.set.Switch(true));
    sites_.emplace(cpu, std::move(site));
    return OkStatus();
  }

  void FollowHotplug(uint64_t now_ns, CounterTally& tally) {
    for (auto site = sites_.begin(); site != sites_.end();) {
      const uint32_t cpu = site->first;
      if (OnlineEpoch(cpu) == site->second.epoch) {
        ++site;
        continue;
      }
      site->second.set.Collect(ReadingsOf(cpu, tally));
      context_.builder.AddNote("cpu_offline", fmt::format("CPU {} went offline", cpu));
      last_counted_ns_[cpu] = checked_ns_;
      site = sites_.erase(site);
    }
    for (const uint32_t cpu : context_.Cpus()) {
      if (!sites_.contains(cpu)) Resume(cpu);
    }
    checked_ns_ = now_ns;
  }

  void Resume(uint32_t cpu) {
    const Status status = Open(cpu);
    const uint64_t since_ns = last_counted_ns_.try_emplace(cpu, checked_ns_).first->second;
    if (status.ok()) {
      failing_.erase(cpu);
      context_.builder.AddNote(
          "cpu_online", fmt::format("CPU {} is online and counted, after a gap of up to {}", cpu,
                                    FormatDuration(NowNs() - since_ns)));
    } else if (ErrnoOf(status) != ENODEV && failing_.insert(cpu).second) {
      context_.builder.AddNote(
          "cpu_not_counted",
          fmt::format("CPU {} is online but not counted: {}", cpu, MessageOf(status)));
    }
  }

  const SourceContext context_;
  CounterPlan& plan_;
  std::map<uint32_t, Site> sites_;
  // Set if the counts are kept apart by process. The CPUs' totals then only scale those.
  std::unique_ptr<ProcessShares> shares_;
  CounterTally unshared_{plan_.events.size()};
  std::map<uint32_t, uint64_t> last_counted_ns_;
  std::set<uint32_t> failing_;
  uint64_t checked_ns_ = 0;
  bool on_ = false;
};

}  // namespace

OpenedSites OpenCpuSites(const SourceContext& context, CounterPlan& plan) {
  auto sites = std::make_unique<CpuSites>(context, plan);
  RETURN_IF_ERROR(sites->OpenAll());
  return sites;
}

}  // namespace tracerd::sources::counters
