// `list counters`, and what `doctor` says of counters. Both open each event to find out.
#include "daemon/kernel/pmu/model_events.h"
#include "daemon/kernel/pmu/pmu.h"
#include "daemon/policy/permissions.h"
#include "daemon/source/catalog.h"
#include "daemon/sources/counters/counter_set.h"
#include "lib/base/text.h"
#include "lib/perf/generic_events.h"

namespace tracerd::sources::counters {
namespace {

// Tries to open the event, disabled, on the calling thread or on its PMU's own CPU.
Status TryEvent(const Caller& caller, const std::string& spec) {
  ASSIGN_OR_RETURN(PerfEvent event, ResolveEvent(caller, spec));
  Status failure = Unsupported("{}", event.unsupported);
  for (EventEncoding& encoding : event.encodings) {
    PerfPlace place{.tid = 0};
    if (encoding.host_wide && !encoding.cpus.empty()) place = {.cpu = int(encoding.cpus.front())};
    encoding.attr.disabled = 1;
    failure = OpenAdjusting(encoding.attr, event, place).status();
    if (failure.ok()) break;
  }
  return failure;
}

std::string_view KindOf(const GenericEvent& event) {
  if (event.type == PERF_TYPE_SOFTWARE) return "software";
  return event.type == PERF_TYPE_HARDWARE ? "hardware" : "cache";
}

std::vector<Pmu> HostPmus() { return ListPmus(EventNames().pmu_directory); }

std::vector<std::string> CorePmuNames(const std::vector<Pmu>& pmus) {
  std::vector<std::string> names;
  for (const Pmu& pmu : pmus) {
    if (pmu.core) names.push_back(pmu.name);
  }
  return names;
}

StatusOr<std::vector<v1::ListItem>> ListCounters(const Caller& caller, const std::string&) {
  std::vector<v1::ListItem> items;
  for (const GenericEvent& event : GenericEvents()) {
    if (!TryEvent(caller, event.name).ok()) continue;
    const std::string alias = event.alias.empty() ? "" : fmt::format(" (also {})", event.alias);
    items.push_back(MakeListItem(event.name, KindOf(event), event.description + alias));
  }
  const std::vector<Pmu> pmus = HostPmus();
  for (const Pmu& pmu : pmus) {
    for (const std::string& name : pmu.AliasNames()) {
      const std::string spec = fmt::format("{}/{}/", pmu.name, name);
      const auto alias = pmu.FindAlias(name);
      if (!alias || !TryEvent(caller, spec).ok()) continue;
      const std::string unit = alias->unit.empty() ? "" : ", in " + alias->unit;
      items.push_back(
          MakeListItem(spec, "pmu", alias->terms + unit + (pmu.host_wide ? "; needs -a" : "")));
    }
  }
  // libpfm4 goes by the CPU's model, which a virtual machine shows even when it hides the PMU.
  if (CorePmuNames(pmus).empty()) return items;
  for (const ModelEvent& event : ListModelEvents()) {
    const bool is_core = event.name.find("::") == std::string::npos;
    if (is_core || PermissionsOf(caller).count_kernel) {
      items.push_back(MakeListItem(event.name, "model", event.description));
    }
  }
  return items;
}

std::vector<v1::Finding> CheckCounters(const Caller& caller) {
  std::vector<v1::Finding> findings;
  const Status software = TryEvent(caller, "page-faults");
  findings.push_back(software.ok() ? MakeFinding("software counters", v1::Finding::WORKS,
                                                 "CPU time, faults, switches and migrations")
                                   : MakeFinding("software counters", v1::Finding::UNAVAILABLE,
                                                 MessageOf(software),
                                                 "run tracerd as root, outside any container"));
  if (TryEvent(caller, "cycles").ok()) {
    findings.push_back(MakeFinding(
        "hardware counters", v1::Finding::WORKS,
        fmt::format("PMU {}{}", fmt::join(CorePmuNames(HostPmus()), ", "),
                    PermissionsOf(caller).count_kernel ? "" : "; user mode only in scope own")));
  } else {
    findings.push_back(MakeFinding(
        "hardware counters", v1::Finding::UNAVAILABLE,
        "the kernel offers no PMU, so cycles, instructions and cache events are unsupported",
        "on a virtual machine, turn on its virtual PMU or choose an instance type that has one"));
  }
  return findings;
}

const Registered<Lister> kLister({.category = "counters", .list = ListCounters});
const Registered<DoctorCheck> kCheck({.order = 20, .run = CheckCounters});

}  // namespace
}  // namespace tracerd::sources::counters
