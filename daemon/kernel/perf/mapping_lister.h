// Finds new mappings in /proc, for a reader behind an EventFilter, which hears only that a
// process's mappings have changed. A list can take milliseconds to read, so it paces itself.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <array>
#include <vector>

#include "daemon/tasks/task_table.h"

namespace tracerd::inline perf {

class MappingLister {
 public:
  struct Listing {
    pid_t pid = 0;
    // When the mappings changed, and when they had been read.
    uint64_t since_ns = 0;
    uint64_t read_ns = 0;
    std::vector<NewMapping> added;
  };

  MappingLister(const Caller& caller, TaskTable& tasks, TaskTable::Mappings mappings)
      : caller_(caller), tasks_(tasks), mappings_(mappings) {}

  // `is_needed`: the samples from `since_ns` on must wait for the list.
  void OnChanged(pid_t pid, uint64_t since_ns, bool is_needed);
  // At a fork or an exec.
  void OnStarted(pid_t pid, uint64_t time_ns);
  void OnEnded(pid_t pid);
  // It lives on in a program that is no part of the target.
  void OnDetached(pid_t pid);
  void OnUnmapped(pid_t pid, uint64_t time_ns);

  // When the first sample may have been taken that must wait; kNever if none must.
  uint64_t needed_since_ns() const;
  // When ListChanged should next be called; kNever if nothing has changed.
  uint64_t due_ns() const;
  std::vector<Listing> ListChanged();
  // Returns each added mapping with the time from which it holds. First report every change that
  // came before the list was read.
  std::vector<std::pair<uint64_t, NewMapping>> Date(Listing listing);

 private:
  // A mapping's start, end, file offset, protection and inode.
  using Key = std::array<uint64_t, 5>;
  struct Process {
    uint64_t started_ns = 0;
    // As of the last list.
    absl::flat_hash_set<Key> mappings;
    // When code has been unmapped since then.
    std::vector<uint64_t> unmapped_ns;
  };
  struct Change {
    uint64_t since_ns = kNever;
    bool is_needed = false;
  };

  static constexpr size_t kLeastSweepSize = 64;

  void ForgetEnded();
  void List(pid_t pid, uint64_t since_ns, std::vector<Listing>& listings);

  const Caller& caller_;
  TaskTable& tasks_;
  const TaskTable::Mappings mappings_;
  absl::flat_hash_map<pid_t, Process> processes_;
  absl::flat_hash_map<pid_t, Change> changes_;
  size_t sweep_size_ = kLeastSweepSize;
  // The earliest times for a list that samples wait for, and for any other.
  uint64_t next_needed_ns_ = 0;
  uint64_t next_other_ns_ = 0;
};

}  // namespace tracerd::inline perf
