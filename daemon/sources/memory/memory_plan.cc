#include "daemon/sources/memory/memory_plan.h"

#include <algorithm>

#include "daemon/kernel/pmu/pmu.h"
#include "daemon/policy/permissions.h"
#include "lib/base/kernel_release.h"
#include "lib/binary/architecture.h"
#include "lib/perf/perf_attr.h"
#include "lib/spec/event_list.h"

namespace tracerd::sources::memory {
namespace {

constexpr std::string_view kMethodNames[] = {"auto", "pmu", "timer", "faults"};
// Not a round number, so that sampling does not run in lockstep with timer-driven work.
constexpr uint32_t kDefaultFrequency = 3999;
// As for `perf mem`: quicker loads, which hit the first caches, would crowd out all the others.
constexpr int kLeastLoadCycles = 30;

constexpr std::string_view kIbsPmu = "ibs_op";
constexpr char kAuxiliaryEvent[] = "mem-loads-aux";

void SetRate(const v1::MemorySpec& spec, bool each_by_default, perf_event_attr& attr) {
  SamplingRate{spec.frequency(), spec.period()}.ApplyTo(attr,
                                                        each_by_default ? 0 : kDefaultFrequency);
}

// A sample in the kernel is attributed to the user code that entered the kernel.
void RequestAddresses(const Caller& caller, perf_event_attr& attr) {
  attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_ADDR;
  if (PermissionsOf(caller).see_physical_addresses) attr.sample_type |= PERF_SAMPLE_PHYS_ADDR;
  if (attr.exclude_kernel) return;
  const Architecture& host = HostArchitecture();
  const auto bit = std::ranges::find(host.perf_registers, host.program_counter);
  attr.sample_type |= PERF_SAMPLE_REGS_USER;
  attr.sample_regs_user = uint64_t{1} << (bit - host.perf_registers.begin());
}

class PmuPlanner {
 public:
  PmuPlanner(const Caller& caller, const v1::MemorySpec& spec, const EventNames& names,
             std::string_view kernel)
      : caller_(caller),
        spec_(spec),
        names_(names),
        kernel_(kernel),
        pmus_(ListPmus(names.pmu_directory)) {}

  StatusOr<MemoryPlan> Run() && {
    std::vector<std::string> lists(spec_.events().begin(), spec_.events().end());
    plan_.meaning = "Each sample is an occurrence of the event, at the data address that it gave.";
    if (lists.empty()) {
      ASSIGN_OR_RETURN(lists, ChooseDefaults());
    }
    for (const std::string& list : lists) {
      ASSIGN_OR_RETURN(const std::vector<EventGroup> groups, ResolveEvents(caller_, list, names_));
      for (const EventGroup& group : groups) {
        for (const PerfEvent& event : group) RETURN_IF_ERROR(AddEvent(event));
      }
    }
    if (plan_.events.empty()) {
      return Invalid("{} gives no samples: name mem-loads, which is given it as a leader",
                     kAuxiliaryEvent);
    }
    return std::move(plan_);
  }

 private:
  StatusOr<std::vector<std::string>> ChooseDefaults() {
    std::vector<std::string> events;
    for (const Pmu& pmu : pmus_) {
      if (pmu.core && pmu.FindAlias("mem-loads")) {
        const std::string latency =
            pmu.FindTerm("ldlat") ? fmt::format(",ldlat={}", kLeastLoadCycles) : "";
        events.push_back(fmt::format("{}/mem-loads{}/Pu", pmu.name, latency));
      }
      if (pmu.core && pmu.FindAlias("mem-stores")) events.push_back(pmu.name + "/mem-stores/Pu");
    }
    if (!events.empty()) {
      plan_.least_precision = 1;
      plan_.meaning = fmt::format(
          "Each sample is a store, or a load of over {} cycles, in user mode. A load's weight is "
          "its latency in cycles.",
          kLeastLoadCycles);
      return events;
    }
    if (std::ranges::find(pmus_, kIbsPmu, &Pmu::name) == pmus_.end()) {
      return Unsupported(
          "this host has no PMU that samples loads and stores (Intel PEBS, AMD IBS)");
    }
    // An older kernel opens the event all the same, and leaves each address 0.
    if (!KernelIsAtLeast(kernel_, 6, 1)) {
      return Unsupported("AMD IBS gives no addresses before Linux 6.1");
    }
    RETURN_IF_ERROR(RequirePermission(caller_, &Permissions::count_kernel,
                                      "AMD IBS, which cannot leave out the kernel,"));
    plan_.meaning =
        "Each sample is an operation in user mode; loads and stores give an address. A load's "
        "weight is the latency of its cache miss in cycles.";
    return std::vector{fmt::format("{}//u", kIbsPmu)};
  }

  const Pmu* PmuOf(const EventEncoding& encoding) const {
    const auto found = std::ranges::find_if(pmus_, [&](const Pmu& pmu) {
      return encoding.pmu.empty() ? pmu.type == encoding.attr.type : pmu.name == encoding.pmu;
    });
    return found != pmus_.end() ? &*found : nullptr;
  }

  // The event that a PMU lists under `alias`, if it does.
  std::optional<perf_event_attr> Listed(const Pmu* pmu, const std::string& alias) const {
    if (pmu == nullptr || !pmu->FindAlias(alias)) return std::nullopt;
    const auto event = ResolveEvent(caller_, fmt::format("{}/{}/u", pmu->name, alias), names_);
    if (!event.ok() || event->encodings.empty()) return std::nullopt;
    return event->encodings.front().attr;
  }

  Status AddEvent(const PerfEvent& event) {
    if (event.encodings.empty()) {
      return Unsupported("cannot sample {}: {}", Printable(event.name), event.unsupported);
    }
    for (const EventEncoding& encoding : event.encodings) {
      if (IsClock(encoding.attr)) {
        return Invalid("{} has no data address of its own; use the method timer", event.name);
      }
      if (encoding.host_wide || encoding.attr.type == PERF_TYPE_TRACEPOINT) {
        return Invalid("{} has no data address; name an event of loads, stores or page faults",
                       Printable(event.name));
      }
      AddEncoding(event.name, encoding);
    }
    return OkStatus();
  }

  void AddEncoding(const std::string& name, const EventEncoding& encoding) {
    PerfEventRequest request{.name = name, .attr = encoding.attr, .cpus = encoding.cpus};
    perf_event_attr& attr = request.attr;
    const Pmu* pmu = PmuOf(encoding);
    const bool is_hardware = attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_BREAKPOINT;
    if (pmu != nullptr && pmu->name == kIbsPmu) {
      plan_.is_ibs = true;
      plan_.drops_kernel_samples = attr.exclude_kernel;
      attr.exclude_user = attr.exclude_kernel = attr.exclude_hv = attr.exclude_guest = false;
    } else if (is_hardware && attr.precise_ip == 0) {
      attr.precise_ip = kMaxPrecise;
    }
    SetRate(spec_, /*each_by_default=*/!is_hardware, attr);
    RequestAddresses(caller_, attr);
    if (is_hardware) attr.sample_type |= PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;

    // intel_pmu_hw_config() answers ENODATA to a load event outside the group of mem-loads-aux.
    if (const std::optional<perf_event_attr> leader = Listed(pmu, kAuxiliaryEvent)) {
      constexpr uint64_t kEventAndUmask = 0xffff;
      const auto is = [&](const std::optional<perf_event_attr>& other) {
        return other && ((attr.config ^ other->config) & kEventAndUmask) == 0;
      };
      if (is(leader)) return;
      if (is(Listed(pmu, "mem-loads"))) {
        plan_.events.push_back({.name = kAuxiliaryEvent, .attr = *leader, .cpus = encoding.cpus});
        request.joins_group = true;
      }
    }
    plan_.events.push_back(std::move(request));
  }

  const Caller& caller_;
  const v1::MemorySpec& spec_;
  const EventNames& names_;
  const std::string_view kernel_;
  const std::vector<Pmu> pmus_;
  MemoryPlan plan_{.method = MemoryMethod::kPmu};
};

}  // namespace

std::string_view MemoryMethodName(MemoryMethod method) {
  return kMethodNames[static_cast<size_t>(method)];
}

StatusOr<MemoryMethod> ChooseMemoryMethod(const v1::MemorySpec& spec) {
  const std::vector<std::string> names(std::begin(kMethodNames), std::end(kMethodNames));
  const auto name = spec.method().empty() ? names.begin() : std::ranges::find(names, spec.method());
  if (name == names.end()) {
    return Invalid("the method is auto, pmu, timer or faults, not '{}'{}", Printable(spec.method()),
                   DidYouMean(spec.method(), names));
  }
  auto method = static_cast<MemoryMethod>(name - names.begin());
  if (!spec.events().empty()) {
    if (method == MemoryMethod::kAuto) method = MemoryMethod::kPmu;
    if (method != MemoryMethod::kPmu) {
      return Invalid("the method {} has its own event: name events or that method, not both",
                     *name);
    }
  }
  const SamplingRate rate{spec.frequency(), spec.period()};
  RETURN_IF_ERROR(rate.Check());
  if (spec.period() != 0 && method == MemoryMethod::kAuto) {
    return Invalid(
        "a period (-c) counts events for pmu, nanoseconds for timer and faults for faults; choose "
        "with --method or -e, or give a frequency (-F)");
  }
  if (spec.frequency() != 0 && method == MemoryMethod::kFaults) {
    return Invalid("faults come in bursts, so they are sampled by period (-c), not by frequency");
  }
  return method;
}

StatusOr<MemoryPlan> PlanPmu(const Caller& caller, const v1::MemorySpec& spec,
                             const EventNames& names, std::string_view kernel) {
  return PmuPlanner(caller, spec, names, kernel).Run();
}

MemoryPlan PlanTimer(const v1::MemorySpec& spec) {
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
  attr.exclude_kernel = attr.exclude_hv = true;
  attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER;
  attr.sample_regs_user = UnwindRegisterMask();
  SetRate(spec, /*each_by_default=*/false, attr);
  return {.method = MemoryMethod::kTimer,
          .meaning =
              "Each sample is a moment of CPU time in user mode, at the address that its "
              "instruction was using. Samples weigh time, not accesses.",
          .events = {{"cpu-clock:u", attr}}};
}

MemoryPlan PlanFaults(const Caller& caller, const v1::MemorySpec& spec) {
  MemoryPlan plan{.method = MemoryMethod::kFaults,
                  .meaning =
                      "Each sample is a page fault. Samples show first touches, not how often a "
                      "page is used."};
  // page-faults fires before the page is there, and so has no physical address. These two fire
  // after it, and only once however often the fault is retried.
  for (const auto& [name, config] : {std::pair("minor-faults", PERF_COUNT_SW_PAGE_FAULTS_MIN),
                                     std::pair("major-faults", PERF_COUNT_SW_PAGE_FAULTS_MAJ)}) {
    perf_event_attr attr = MakePerfAttr(PERF_TYPE_SOFTWARE, config);
    SetRate(spec, /*each_by_default=*/true, attr);
    RequestAddresses(caller, attr);
    plan.events.push_back({name, attr});
  }
  return plan;
}

Status OpenAtBestPrecision(MemoryPlan& plan, const std::function<Status(const MemoryPlan&)>& open) {
  for (;;) {
    const Status status = open(plan);
    if (ErrnoOf(status) != EINVAL && ErrnoOf(status) != EOPNOTSUPP) return status;
    unsigned highest = 0;
    for (const PerfEventRequest& event : plan.events) {
      highest = std::max<unsigned>(highest, event.attr.precise_ip);
    }
    if (highest <= plan.least_precision) return status;
    for (PerfEventRequest& event : plan.events) {
      if (event.attr.precise_ip == highest) --event.attr.precise_ip;
    }
  }
}

}  // namespace tracerd::sources::memory
