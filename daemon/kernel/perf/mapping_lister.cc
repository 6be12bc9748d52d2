#include "daemon/kernel/perf/mapping_lister.h"

#include "daemon/host/proc.h"
#include "daemon/policy/access.h"

namespace tracerd::inline perf {
namespace {

// After a list that samples waited for, the next waits this many times as long as it took. A ring
// holds about an eighth of a second.
constexpr uint64_t kNeededPauseFactor = 4;
constexpr uint64_t kMaxNeededPauseNs = 30 * kMillisecond;
// The others get a fiftieth of the time, and may use up what two seconds have saved.
constexpr uint64_t kOtherPauseFactor = 50;
constexpr uint64_t kMaxSavedNs = 2 * kSecond;
constexpr uint64_t kMaxOtherPauseNs = kSecond;

}  // namespace

void MappingLister::OnChanged(pid_t pid, uint64_t since_ns, bool is_needed) {
  if (mappings_ == TaskTable::kNoMappings) return;
  Change& change = changes_[pid];
  change.since_ns = std::min(change.since_ns, since_ns);
  change.is_needed |= is_needed;
}

void MappingLister::OnStarted(pid_t pid, uint64_t time_ns) {
  if (mappings_ == TaskTable::kNoMappings) return;
  if (processes_.size() >= sweep_size_) ForgetEnded();
  Process& process = processes_[pid];
  process = {.started_ns = std::max(process.started_ns, time_ns)};
}

void MappingLister::OnEnded(pid_t pid) {
  if (!changes_.contains(pid)) processes_.erase(pid);
}

void MappingLister::OnDetached(pid_t pid) {
  changes_.erase(pid);
  processes_.erase(pid);
}

// The record of an exit can be lost, or be read before that of the fork from another CPU's ring.
void MappingLister::ForgetEnded() {
  absl::erase_if(processes_, [](const auto& process) { return !TaskExists(process.first); });
  sweep_size_ = 2 * processes_.size() + kLeastSweepSize;
}

void MappingLister::OnUnmapped(pid_t pid, uint64_t time_ns) {
  processes_[pid].unmapped_ns.push_back(time_ns);
}

uint64_t MappingLister::needed_since_ns() const {
  uint64_t since_ns = kNever;
  for (const auto& [pid, change] : changes_) {
    if (change.is_needed) since_ns = std::min(since_ns, change.since_ns);
  }
  return since_ns;
}

uint64_t MappingLister::due_ns() const {
  if (changes_.empty()) return kNever;
  return needed_since_ns() != kNever ? next_needed_ns_ : next_other_ns_;
}

std::vector<MappingLister::Listing> MappingLister::ListChanged() {
  const uint64_t start_ns = NowNs();
  std::vector<Listing> listings;
  for (const auto& [pid, change] : std::exchange(changes_, {})) {
    List(pid, change.since_ns, listings);
  }
  const uint64_t end_ns = NowNs(), cost_ns = end_ns - start_ns;
  next_needed_ns_ = end_ns + std::min(kNeededPauseFactor * cost_ns, kMaxNeededPauseNs);
  const uint64_t from_ns = std::max(next_other_ns_, end_ns - std::min(end_ns, kMaxSavedNs));
  next_other_ns_ = std::min(from_ns + kOtherPauseFactor * cost_ns, end_ns + kMaxOtherPauseNs);
  return listings;
}

void MappingLister::List(pid_t pid, uint64_t since_ns, std::vector<Listing>& listings) {
  const pid_t reader = ThreadWithFiles(pid);
  const std::string text = ReadFile(fmt::format("/proc/{}/maps", reader)).value_or("");
  const uint64_t read_ns = NowNs();
  // Check access last, so that the check covers what was read.
  if (text.empty() || !MayTrace(caller_, reader).ok()) {
    processes_.erase(pid);
    return;
  }
  Process& process = processes_[pid];
  Listing listing{
      .pid = pid, .since_ns = std::max(since_ns, process.started_ns + 1), .read_ns = read_ns};
  absl::flat_hash_set<Key> listed;
  for (const MappingReport& report : ParseProcMaps(text)) {
    if (!report.is_code() && mappings_ != TaskTable::kAllMappings) continue;
    const Key key = {report.start, report.end, report.file_offset, report.protection,
                     report.inode.number};
    listed.insert(key);
    if (process.mappings.contains(key)) continue;
    listing.added.push_back(tasks_.ResolveMapping(reader, report, NowNs()));
  }
  process.mappings = std::move(listed);
  listings.push_back(std::move(listing));
}

std::vector<std::pair<uint64_t, NewMapping>> MappingLister::Date(Listing listing) {
  uint64_t sure_ns = listing.since_ns;
  if (const auto process = processes_.find(listing.pid); process != processes_.end()) {
    std::erase_if(process->second.unmapped_ns, [&](uint64_t time_ns) {
      if (time_ns <= listing.read_ns) sure_ns = std::max(sure_ns, time_ns);
      return time_ns <= listing.read_ns;
    });
  }
  std::vector<std::pair<uint64_t, NewMapping>> dated;
  for (NewMapping& added : listing.added) {
    // Other code may have come and gone at this place, and its samples must not get these names.
    if (sure_ns != listing.since_ns) {
      const Mapping& place = added.mapping;
      NewMapping blank = tasks_.ResolveMapping(
          listing.pid, {.start = place.start, .end = place.end, .protection = place.protection},
          listing.read_ns);
      blank.may_be_copied_text = false;
      dated.emplace_back(listing.since_ns, std::move(blank));
    }
    dated.emplace_back(sure_ns, std::move(added));
  }
  return dated;
}

}  // namespace tracerd::inline perf
