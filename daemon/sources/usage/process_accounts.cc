#include "daemon/sources/usage/process_accounts.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <optional>

#include "daemon/host/proc.h"
#include "daemon/labels/placement.h"
#include "daemon/policy/access.h"
#include "daemon/policy/permissions.h"
#include "daemon/sources/usage/small_file.h"
#include "lib/base/clock.h"

namespace tracerd::sources::usage {
namespace {

// A thread seldom changes its name, so that is read again only in one reading of this many.
constexpr uint64_t kReadingsPerName = 8;

std::optional<uint64_t> ProcessCpuNs(pid_t pid) {
  // MAKE_PROCESS_CPUCLOCK with CPUCLOCK_SCHED. clock_getcpuclockid would take a further call.
  const auto clock = static_cast<clockid_t>(~static_cast<uint32_t>(pid) << 3 | 2);
  timespec time{};
  if (clock_gettime(clock, &time) != 0) return std::nullopt;
  return time.tv_sec * kSecond + time.tv_nsec;
}

bool IsOwnedBy(pid_t pid, uid_t uid) {
  struct stat info{};
  return stat(fmt::format("/proc/{}", pid).c_str(), &info) == 0 && info.st_uid == uid;
}

}  // namespace

void ProcessAccounts::Read(const std::vector<pid_t>& pids) {
  const uint64_t ticks = ClockNs(CLOCK_BOOTTIME) / (kSecond / sysconf(_SC_CLK_TCK));
  ++reading_;
  for (const pid_t pid : pids) ReadProcess(pid);
  if (counts_disk_) DiscountReaped();
  absl::erase_if(processes_,
                 [this](const auto& entry) { return entry.second.reading != reading_; });
  last_reading_ticks_ = ticks;
}

void ProcessAccounts::ReadProcess(pid_t pid) {
  const std::optional<uint64_t> cpu_ns = ProcessCpuNs(pid);
  if (!cpu_ns) return;
  ProcessAccount& process = processes_[pid];
  if (process.reading == reading_) return;
  // The id has gone to another process.
  if (*cpu_ns < process.total_cpu_ns) process = {};
  const bool is_new = std::exchange(process.reading, reading_) == 0;
  const uint64_t ran_ns = *cpu_ns - std::exchange(process.total_cpu_ns, *cpu_ns);
  process.recent = {};
  process.recent_disk = {};
  // Only by running can it change its name, its threads or its user.
  if (!is_new && ran_ns == 0) return;

  const bool was_visible = std::exchange(
      process.is_visible, PermissionsOf(caller_).see_other_tasks ||
                              (IsOwnedBy(pid, caller_.uid) && MayTrace(caller_, pid).ok()));
  if (!process.is_visible) return process.threads.clear();
  const bool counts = was_visible || (last_reading_ticks_ != UINT64_MAX && is_new &&
                                      ReadStartTicks(pid).value_or(0) >= last_reading_ticks_);
  process.recent.cpu_ns = counts ? ran_ns : 0;
  process.workload_cgroup = PlacementOf(ReadCgroup(pid)).workload_cgroup;
  process.resident_bytes =
      SmallFile(AT_FDCWD, fmt::format("/proc/{}/statm", pid)).NumberAt(1) * getpagesize();
  ReadThreads(pid, process, counts);
  if (counts_disk_) ReadDisk(pid, process, counts);
}

void ProcessAccounts::ReadDisk(pid_t pid, ProcessAccount& process, bool counts) const {
  const SmallFile io(AT_FDCWD, fmt::format("/proc/{}/io", pid));
  const DiskBytes before = process.total_disk;
  const DiskBytes total =
      process.total_disk = {std::max(before.read, io.NumberAfter("\nread_bytes: ")),
                            std::max(before.written, io.NumberAfter("\nwrite_bytes: "))};
  if (counts) process.recent_disk = {total.read - before.read, total.written - before.written};
  // It has a new parent once the old one has gone.
  if (process.parent == 0 || !TaskExists(process.parent)) {
    process.parent = ReadTaskStatus(pid).value_or(TaskStatus()).parent;
  }
}

// The kernel adds a child's totals to those of the process that reaps it.
void ProcessAccounts::DiscountReaped() {
  for (const auto& [pid, process] : processes_) {
    if (process.reading == reading_) continue;
    auto heir = processes_.find(process.parent);
    for (size_t steps = 0; heir != processes_.end() && heir->second.reading != reading_; ++steps) {
      heir = steps < processes_.size() ? processes_.find(heir->second.parent) : processes_.end();
    }
    // A parent that has gone too passes on what it had reaped, so each total counts once.
    if (heir == processes_.end()) continue;
    DiskBytes& recent = heir->second.recent_disk;
    recent.read -= std::min(recent.read, process.total_disk.read);
    recent.written -= std::min(recent.written, process.total_disk.written);
  }
}

void ProcessAccounts::ReadThreads(pid_t pid, ProcessAccount& process,
                                  bool counts_from_start) const {
  const Fd folder = Open(fmt::format("/proc/{}/task", pid), O_PATH | O_DIRECTORY).value_or(Fd());
  absl::flat_hash_map<pid_t, ThreadAccount> threads;
  threads.reserve(process.threads.size());
  for (const pid_t tid : ListThreads(pid)) {
    const SmallFile times(folder.get(), fmt::format("{}/schedstat", tid));
    const Times total{times.NumberAt(0), times.NumberAt(1)};
    ThreadAccount& thread = threads[tid];
    const auto before = process.threads.find(tid);
    const bool is_known = before != process.threads.end() &&
                          before->second.total.cpu_ns <= total.cpu_ns &&
                          before->second.total.runqueue_ns <= total.runqueue_ns;
    if (is_known) thread = std::move(before->second);
    const Times since = is_known || counts_from_start ? thread.total : total;
    thread.recent = {total.cpu_ns - since.cpu_ns, total.runqueue_ns - since.runqueue_ns};
    thread.total = total;
    process.recent.runqueue_ns += thread.recent.runqueue_ns;
    const bool is_due = thread.comm.empty() || (reading_ + tid) % kReadingsPerName == 0;
    if (tid != pid && (thread.recent.cpu_ns == 0 || !is_due)) continue;
    thread.comm = SmallFile(folder.get(), fmt::format("{}/comm", tid)).text();
    if (thread.comm.ends_with('\n')) thread.comm.pop_back();
    if (tid == pid) process.comm = thread.comm;
  }
  process.threads = std::move(threads);
}

}  // namespace tracerd::sources::usage
