#include "daemon/sources/events/cgroup_scheduling.h"

#include <sys/stat.h>

#include <filesystem>

#include "daemon/host/cgroups.h"
#include "daemon/host/proc.h"
#include "lib/stream/target_side.h"

namespace tracerd::sources::events {
namespace {

constexpr size_t kMaxKnownCgroups = 1 << 16;

const EventField* OtherThreadOf(std::string_view name, const EventFormat& format) {
  if (name == "sched:sched_switch") return format.Find("next_pid");
  const bool wakes = name == "sched:sched_waking" || name == "sched:sched_wakeup" ||
                     name == "sched:sched_wakeup_new";
  return wakes ? format.Find("pid") : nullptr;
}

// A cgroup's id is the inode number of its folder.
std::vector<uint64_t> IdsOfSubtree(int directory) {
  namespace fs = std::filesystem;
  std::vector<uint64_t> ids;
  std::vector<fs::path> waiting = {fmt::format("/proc/self/fd/{}", directory)};
  while (!waiting.empty()) {
    const fs::path folder = std::move(waiting.back());
    waiting.pop_back();
    if (struct stat info{}; stat(folder.c_str(), &info) == 0) ids.push_back(info.st_ino);
    std::error_code gone;
    for (fs::directory_iterator entry(folder, gone), end; entry != end; entry.increment(gone)) {
      if (entry->is_directory(gone)) waiting.push_back(entry->path());
    }
  }
  return ids;
}

}  // namespace

void CgroupScheduling::AddEvent(std::string_view name, const EventFormat& format,
                                EventDecoder& decoder) {
  Event& event = events_.emplace_back();
  const EventField* current = format.Find("common_pid");
  const EventField* other = OtherThreadOf(name, format);
  if (context_.target.kind != Target::kCgroup || current == nullptr || other == nullptr) {
    event.current_side = decoder.AddEvent(name, format);
    return;
  }
  event = {.current_side = decoder.AddEvent(name, format, kCurrentSide),
           .other_side = decoder.AddEvent(name, format, kOtherSide),
           .both_sides = decoder.AddEvent(name, format, kBothSides),
           .current = *current,
           .other = *other,
           .size = format.fixed_size,
           .wakes_new_thread = name.ends_with("_new")};
  if (name == "sched:sched_switch")
    event.newcomer_side = decoder.AddEvent(name, format, kNewcomerSide);
  SetProperty(context_.grant.mutable_properties(), kSeesBothSidesProperty, 1);
  // Records have the ids of the first pid namespace, and the cgroup's list those of the daemon's.
  if (!members_.empty() || !InFirstPidNamespace()) return;
  for (const pid_t tid : ListCgroupThreads(context_.target.cgroup.get())) members_.insert(tid);
}

void CgroupScheduling::Widen(PerfRequest& request) const {
  for (size_t i = 0; i < events_.size(); ++i) {
    if (!events_[i].other) continue;
    request.events[i].beyond_cgroup = true;
    request.events[i].attr.sample_type |= PERF_SAMPLE_CGROUP;
  }
}

std::optional<EventDecoder::PlanId> CgroupScheduling::PlanFor(const PerfSample& sample) {
  const Event& event = events_[sample.event];
  if (!event.current || !event.other) return event.current_side;
  if (sample.raw.size() < event.size) return std::nullopt;
  const uint32_t current = event.current->Integer(sample.raw.data());
  const uint32_t other = event.other->Integer(sample.raw.data());
  const bool is_inside = current != 0 && IsInside(sample.cgroup);
  // A thread that was moved out while it ran still needs the switch that ends its run.
  const bool has_current = is_inside || members_.contains(current);
  if (is_inside && !members_.contains(current)) newcomers_.insert(current);
  SetMember(current, is_inside);
  if (event.newcomer_side && newcomers_.erase(current) != 0) return event.newcomer_side;
  if (event.wakes_new_thread) SetMember(other, is_inside);
  if (members_.contains(other)) return has_current ? event.both_sides : event.other_side;
  return has_current ? std::optional(event.current_side) : std::nullopt;
}

void CgroupScheduling::SetMember(uint32_t tid, bool is_member) {
  is_member ? void(members_.insert(tid)) : void(members_.erase(tid));
}

bool CgroupScheduling::IsInside(uint64_t cgroup_id) {
  if (const auto known = inside_.find(cgroup_id); known != inside_.end()) return known->second;
  if (inside_.size() >= kMaxKnownCgroups) inside_.clear();
  for (const uint64_t id : IdsOfSubtree(context_.target.cgroup.get())) inside_[id] = true;
  return inside_[cgroup_id];
}

}  // namespace tracerd::sources::events
