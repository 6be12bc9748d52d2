#include "daemon/stacks/runtimes/young_processes.h"

#include "daemon/stacks/runtimes/process_runtimes.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kMaxStarts = 8192;
constexpr size_t kMaxManaged = 1024;
// At this age, the usual wait is a small enough part of a process's life.
constexpr uint64_t kOldNs = 20 * kSecond;
constexpr uint64_t kMinPatienceNs = 4 * kMillisecond;
// The parts of its age that a sample may wait: while new frames keep coming, and after that.
constexpr uint64_t kAskingDivisor = 100;
constexpr uint64_t kQuietDivisor = 25;
constexpr uint64_t kQuietNs = 500 * kMillisecond;

bool LooksManaged(const Mapping& mapping) {
  return mapping.file != nullptr && IsNamedLikeRuntime(mapping.file->path());
}

}  // namespace

void YoungProcesses::AddStart(pid_t pid, uint64_t time_ns) {
  if (starts_.size() == kMaxStarts) older_starts_ = std::exchange(starts_, {});
  starts_[pid] = time_ns;
  managed_.erase(pid);
}

void YoungProcesses::OnChange(const TaskChange& change, TaskTable& tasks) {
  const bool is_new_process = change.kind == TaskChange::kFork && change.pid != change.parent_pid;
  const bool gains_runtime =
      is_new_process ? std::ranges::any_of(tasks.Space(change.pid)->List(), LooksManaged)
                     : change.kind == TaskChange::kMapping && LooksManaged(change.mapping.mapping);
  const absl::MutexLock lock(&mutex_);
  if (is_new_process || change.kind == TaskChange::kExec) AddStart(change.pid, change.time_ns);
  if (change.kind == TaskChange::kExit && change.tid == change.pid) managed_.erase(change.pid);
  if (gains_runtime && managed_.size() < kMaxManaged) {
    managed_.try_emplace(change.pid, Managed{change.time_ns, change.time_ns});
  }
}

void YoungProcesses::OnQuestions(pid_t pid, uint64_t born_ns, uint64_t now_ns) {
  const absl::MutexLock lock(&mutex_);
  if (const auto known = managed_.find(pid); known != managed_.end()) {
    known->second.asked_ns = now_ns;
  } else if (born_ns + kOldNs > now_ns && managed_.size() < kMaxManaged) {
    managed_[pid] = {born_ns, now_ns};
  }
}

bool YoungProcesses::StartedSince(pid_t pid, uint64_t time_ns) const {
  const absl::MutexLock lock(&mutex_);
  return std::ranges::any_of(std::array{&starts_, &older_starts_}, [&](const auto* starts) {
    const auto start = starts->find(pid);
    return start != starts->end() && start->second > time_ns;
  });
}

uint64_t YoungProcesses::PatienceNs(uint64_t now_ns) {
  const absl::MutexLock lock(&mutex_);
  absl::erase_if(managed_,
                 [now_ns](const auto& entry) { return entry.second.born_ns + kOldNs < now_ns; });
  uint64_t patience_ns = kNever;
  for (const auto& [pid, process] : managed_) {
    const uint64_t age_ns = now_ns - std::min(process.born_ns, now_ns);
    const bool is_quiet = process.asked_ns + kQuietNs < now_ns;
    patience_ns = std::min(patience_ns, age_ns / (is_quiet ? kQuietDivisor : kAskingDivisor));
  }
  return std::max(patience_ns, kMinPatienceNs);
}

}  // namespace tracerd::inline stacks
