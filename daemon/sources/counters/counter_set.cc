#include "daemon/sources/counters/counter_set.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>

#include "daemon/kernel/perf/guest_fallback.h"

namespace tracerd::sources::counters {
namespace {

constexpr uint64_t kTimes = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;

bool IsTaskOnOneCpu(PerfPlace place) { return place.tid >= 0 && place.cpu >= 0; }

bool NeedsPresence(const CounterPlan& plan, PerfPlace place) {
  return IsTaskOnOneCpu(place) && std::any_of(plan.lanes.begin(), plan.lanes.end(),
                                              [](const auto& lane) { return lane.IsHardware(); });
}

bool OpensAt(const CounterLane& lane, PerfPlace place) {
  if (lane.is_filtered) return false;
  return lane.RunsOn(place.cpu) && !(lane.host_wide && (place.tid >= 0 || place.cgroup >= 0));
}

void SetMode(perf_event_attr& attr, CounterMode mode, bool leads) {
  attr.read_format = kTimes | (leads ? PERF_FORMAT_GROUP : 0);
  attr.inherit = mode.inherit;
  attr.inherit_thread = mode.threads_only;
  attr.disabled = leads;
  attr.enable_on_exec = leads && mode.enable_on_exec;
}

// While a child is being given or stripped of its copy of a group, reading it fails with ECHILD.
// On a busy host that child may be waiting for a CPU, so this waits for up to two seconds.
ssize_t ReadSettled(int fd, std::span<uint64_t> words) {
  constexpr int kMaxAttempts = 200;
  for (int attempt = 1;; ++attempt) {
    const ssize_t size = read(fd, words.data(), words.size_bytes());
    if (size >= 0 || errno != ECHILD || attempt == kMaxAttempts) return size;
    usleep(100 * attempt);
  }
}

KernelCount Advance(KernelCount& last, const KernelCount& now) {
  const auto step = [](uint64_t& from, uint64_t to) {
    return to > from ? to - std::exchange(from, to) : 0;
  };
  return {step(last.raw, now.raw), step(last.enabled_ns, now.enabled_ns),
          step(last.running_ns, now.running_ns)};
}

}  // namespace

std::string DescribeRefusal(int error, const perf_event_attr& attr) {
  const bool generic = attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE;
  switch (error) {
    case ENOENT:
    case ENODEV:
    case ENXIO:
      return generic || attr.type == PERF_TYPE_RAW ? "this host has no hardware counter for it"
                                                   : "this kernel does not have it";
    case EOPNOTSUPP:
    case EINVAL:
      if (attr.precise_ip != 0) return "its PMU refuses it, or cannot count it so precisely";
      return attr.exclude_user || attr.exclude_kernel
                 ? "its PMU refuses it, or cannot tell user from kernel mode"
                 : "its PMU refuses it";
    default:
      return "";
  }
}

StatusOr<Fd> OpenAdjusting(perf_event_attr& attr, const PerfEvent& event, PerfPlace place,
                           int group_leader) {
  const auto may_adjust = [](const StatusOr<Fd>& fd) {
    return ErrnoOf(fd.status()) == EINVAL || ErrnoOf(fd.status()) == EOPNOTSUPP;
  };
  const unsigned precision = attr.precise_ip;
  while (true) {
    auto fd = OpenAllowingGuests(attr, place, event.name, group_leader);
    if (may_adjust(fd) && event.most_precise && attr.precise_ip > 0) {
      --attr.precise_ip;
      continue;
    }
    if (!fd.ok()) attr.precise_ip = precision;
    return fd;
  }
}

size_t CounterSet::Fds(const CounterPlan& plan, PerfPlace place) {
  size_t fds = NeedsPresence(plan, place);
  for (const CounterLane& lane : plan.lanes) {
    if (!OpensAt(lane, place)) continue;
    fds += std::count_if(lane.members.begin(), lane.members.end(),
                         [](const auto& member) { return member.refusal.empty(); });
  }
  return fds;
}

StatusOr<CounterSet::Group> CounterSet::OpenLane(CounterPlan& plan, CounterLane& lane,
                                                 PerfPlace place, CounterMode mode) {
  Group group;
  RETURN_IF_ERROR(OpenGroupRetrying(group, [&](bool may_retry) {
    return OpenMembers(plan, lane, place, mode, may_retry, group);
  }));
  return group;
}

Status CounterSet::OpenMembers(CounterPlan& plan, CounterLane& lane, PerfPlace place,
                               CounterMode mode, bool may_retry, Group& group) {
  for (CounterLane::Member& member : lane.members) {
    if (!member.refusal.empty()) continue;
    const PerfEvent& event = plan.events[member.event];
    const int leader = group.counters.empty() ? -1 : group.counters.front().fd.get();
    SetMode(member.attr, mode, leader < 0);
    auto fd = member.accepted ? OpenPerfEvent(member.attr, place, event.name, leader)
                              : OpenAdjusting(member.attr, event, place, leader);
    if (fd.ok()) {
      member.accepted = true;
      group.counters.push_back({member.event, *std::move(fd)});
      continue;
    }
    const int error = ErrnoOf(fd.status());
    if (may_retry && LeaderMayHaveMoved(error, place, leader)) {
      return absl::AbortedError("the group's leader has moved");
    }
    if (!member.accepted) member.refusal = DescribeRefusal(error, member.attr);
    if (member.refusal.empty()) return fd.status();
    perf_event_attr alone = member.attr;
    SetMode(alone, {}, true);
    if (leader >= 0 && OpenAdjusting(alone, event, place).ok()) {
      member.refusal = "it cannot be on the PMU together with the rest of its group";
    }
  }
  group.hardware = lane.IsHardware();
  group.host_wide = lane.host_wide;
  return OkStatus();
}

StatusOr<CounterSet> CounterSet::Open(CounterPlan& plan, PerfPlace place, CounterMode mode) {
  CounterSet set;
  set.task_on_one_cpu_ = IsTaskOnOneCpu(place);
  for (CounterLane& lane : plan.lanes) {
    if (!OpensAt(lane, place)) continue;
    ASSIGN_OR_RETURN(Group group, OpenLane(plan, lane, place, mode));
    if (!group.counters.empty()) set.groups_.push_back(std::move(group));
  }
  if (NeedsPresence(plan, place)) {
    perf_event_attr attr = MakePerfAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    SetMode(attr, mode, true);
    ASSIGN_OR_RETURN(set.presence_.counters.emplace_back().fd, OpenPerfEvent(attr, place, "dummy"));
  }
  return set;
}

std::vector<std::pair<size_t, int>> CounterSet::ListCounters() const {
  std::vector<std::pair<size_t, int>> counters;
  for (const Group& group : groups_) {
    for (const Counter& counter : group.counters)
      counters.emplace_back(counter.event, counter.fd.get());
  }
  return counters;
}

Status CounterSet::Switch(bool on) {
  const auto apply = [on](const Group& group) {
    if (group.counters.empty()) return OkStatus();
    const int leader = group.counters.front().fd.get();
    if (ioctl(leader, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) == 0)
      return OkStatus();
    return ErrnoError(errno, "cannot {} a counter", on ? "start" : "stop");
  };
  // `presence_` is enabled last and disabled first, or the other events would seem multiplexed.
  if (!on) RETURN_IF_ERROR(apply(presence_));
  for (const Group& group : groups_) RETURN_IF_ERROR(apply(group));
  return on ? apply(presence_) : OkStatus();
}

bool CounterSet::ReadDeltas(Group& group, std::vector<KernelCount>& deltas) {
  deltas.clear();
  if (group.counters.empty()) return true;
  constexpr size_t kHeadWords = 3;
  std::vector<uint64_t> words(kHeadWords + group.counters.size());
  // A pinned group that found no room gives no bytes.
  if (ReadSettled(group.counters.front().fd.get(), words) <= 0) return false;

  for (size_t i = 0; i < group.counters.size(); ++i) {
    Counter& counter = group.counters[i];
    KernelCount now{words[kHeadWords + i], words[1], words[2]};
    // The kernel breaks a group up when its CPU goes offline or its task exits.
    if (i > 0 && words[0] != group.counters.size()) {
      uint64_t own[3] = {};
      ReadSettled(counter.fd.get(), own);
      now.raw = own[0];
    }
    deltas.push_back(Advance(counter.last, now));
  }
  return true;
}

bool CounterSet::Collect(std::span<CounterReading> readings) {
  std::vector<KernelCount> deltas;
  bool whole = ReadDeltas(presence_, deltas);
  const uint64_t present_ns = deltas.empty() ? 0 : deltas.front().running_ns;

  std::vector<std::vector<KernelCount>> lanes(readings.size());
  std::vector<bool> hardware(readings.size());
  for (Group& group : groups_) {
    const bool was_read = ReadDeltas(group, deltas);
    whole &= was_read;
    for (size_t i = 0; i < group.counters.size(); ++i) {
      const size_t event = group.counters[i].event;
      hardware[event] = hardware[event] || group.hardware;
      if (!was_read) {
        // Enabled and never running is "not counted", where all zeros would be a count of 0.
        readings[event] += {.enabled_ns = 1};
      } else if (group.host_wide) {
        readings[event] +=
            CounterReading::Scaled(deltas[i].raw, deltas[i].enabled_ns, deltas[i].running_ns);
      } else {
        lanes[event].push_back(deltas[i]);
      }
    }
  }
  for (size_t event = 0; event < readings.size(); ++event) {
    const KernelCount count = JoinCoreKinds(lanes[event]);
    readings[event] += task_on_one_cpu_
                           ? ScaleOnOneCpu(count, hardware[event] ? present_ns : count.running_ns)
                           : CounterReading::Scaled(count.raw, count.enabled_ns, count.running_ns);
  }
  return whole;
}

}  // namespace tracerd::sources::counters
