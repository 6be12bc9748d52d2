// Reads the CPU time and the run-queue wait of processes and their threads. One system call tells
// that a process has not run, and then none of its files is read.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <string>
#include <vector>

#include "daemon/policy/caller.h"

namespace tracerd::sources::usage {

struct Times {
  uint64_t cpu_ns = 0;
  uint64_t runqueue_ns = 0;
};

struct DiskBytes {
  uint64_t read = 0;
  uint64_t written = 0;
};

struct ThreadAccount {
  std::string comm;
  Times total;
  // Since the reading before.
  Times recent;
};

struct ProcessAccount {
  std::string comm;
  // Of its container, or else its unit.
  std::string workload_cgroup;
  uint64_t resident_bytes = 0;
  Times recent;
  DiskBytes recent_disk;
  absl::flat_hash_map<pid_t, ThreadAccount> threads;

  bool is_visible = false;
  uint64_t total_cpu_ns = 0;
  uint64_t reading = 0;
  DiskBytes total_disk;
  pid_t parent = 0;
};

class ProcessAccounts {
 public:
  ProcessAccounts(const Caller& caller, bool counts_disk)
      : caller_(caller), counts_disk_(counts_disk) {}

  // Forgets the processes that are not among `pids`.
  void Read(const std::vector<pid_t>& pids);
  // Those that the caller may not trace are not `is_visible`.
  const absl::node_hash_map<pid_t, ProcessAccount>& all() const { return processes_; }

 private:
  void ReadProcess(pid_t pid);
  void ReadThreads(pid_t pid, ProcessAccount& process, bool counts_from_start) const;
  void ReadDisk(pid_t pid, ProcessAccount& process, bool counts) const;
  void DiscountReaped();

  const Caller& caller_;
  const bool counts_disk_;
  absl::node_hash_map<pid_t, ProcessAccount> processes_;
  uint64_t reading_ = 0;
  // In the clock ticks of ReadStartTicks.
  uint64_t last_reading_ticks_ = UINT64_MAX;
};

}  // namespace tracerd::sources::usage
