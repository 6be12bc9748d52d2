// Turns event specs, as `perf stat -e` takes them, into perf_event_attr. Only the fields that
// select an event are set (type, config, exclude_*, precise_ip...); the caller sets how it is read
// or sampled.
#pragma once

#include <linux/perf_event.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/policy/caller.h"

namespace tracerd::inline pmu {

// An event as one PMU knows it.
struct EventEncoding {
  perf_event_attr attr{};
  // The PMU's name in sysfs, where the spec or a hybrid CPU chose one.
  std::string pmu;
  // The only CPUs on which to open it; empty for any.
  std::vector<uint32_t> cpus;
  // An uncore or power PMU, which cannot follow a task or a cgroup.
  bool host_wide = false;
};

struct PerfEvent {
  // As it was written, with ":u" added where scope `own` narrowed it.
  std::string name;
  // Several on a hybrid CPU, one for each kind of core, and for the boxes of an uncore PMU. Their
  // counts add up. None if the name is valid but this host lacks its PMU: see `unsupported`.
  std::vector<EventEncoding> encodings;
  std::string unsupported;
  // ":P". precise_ip starts at 3: lower it until the kernel accepts it.
  bool most_precise = false;
  // A count times `scale` is in `unit`, which is "ns" for the clocks and empty for plain events.
  std::string unit;
  double scale = 1;
};

// Events that are scheduled and read together. An event outside braces is a group of one.
using EventGroup = std::vector<PerfEvent>;

struct NamedTracepoint {
  std::string name;
  uint64_t id = 0;
};

// The tracepoints that "SUBSYSTEM:EVENT", with globs, names and that the caller may use.
StatusOr<std::vector<NamedTracepoint>> FindTracepointIds(const Caller& caller,
                                                         const std::string& pattern);

// Where names are looked up; tests put fixtures here.
struct EventNames {
  std::string pmu_directory = "/sys/bus/event_source/devices";
  std::function<decltype(FindTracepointIds)> find_tracepoints = FindTracepointIds;
};

// A list such as "{cycles:u,instructions:u},cpu/event=0x3c/,r1a8,sched:sched_*". A malformed one
// is Invalid, with the position; an unknown name is NotFound, with the nearest.
//
// The caller's scope is applied here. With scope `own`, hardware events become ":u", software
// events keep kernel mode (so a sampler must hide kernel addresses), and whatever shows more than
// the caller's own tasks is Denied.
StatusOr<std::vector<EventGroup>> ResolveEvents(const Caller& caller, std::string_view specs,
                                                const EventNames& names = {});
// Like ResolveEvents, for a spec that must name exactly one event.
StatusOr<PerfEvent> ResolveEvent(const Caller& caller, std::string_view spec,
                                 const EventNames& names = {});

}  // namespace tracerd::inline pmu
