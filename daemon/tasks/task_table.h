// Tracks each thread's name and process, and each process's mappings, as of the record being read.
// Feed it records in time order. Tasks that no record has described are read from /proc. Not
// thread-safe.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <deque>
#include <memory>
#include <string>

#include "daemon/tasks/mapped_files.h"
#include "lib/stream/batch_builder.h"

namespace tracerd::inline tasks {

class Task {
 public:
  Task() = default;
  Task(pid_t pid, std::string comm) : pid_(pid), comm_(std::move(comm)) {}

  // 0 for the idle task, and for a thread that was gone before anything was known of it.
  pid_t pid() const { return pid_; }
  // Empty if unknown.
  const std::string& comm() const { return comm_; }
  bool exited() const { return exit_ns_ != 0; }

  // A cached builder.String(comm()). Use each TaskTable with only one builder.
  uint32_t CommId(BatchBuilder& builder) const {
    if (comm_segment_ != builder.segment()) [[unlikely]] {
      comm_id_ = builder.String(comm_);
      comm_segment_ = builder.segment();
    }
    return comm_id_;
  }

 private:
  friend class TaskTable;
  static constexpr uint64_t kNoSegment = UINT64_MAX;

  pid_t pid_ = 0;
  std::string comm_;
  uint64_t exit_ns_ = 0;
  mutable uint32_t comm_id_ = 0;
  mutable uint64_t comm_segment_ = kNoSegment;
};

struct NewMapping {
  Mapping mapping;
  // The process's root directory; null if it could not be opened.
  std::shared_ptr<const Fd> root;
  bool may_be_copied_text = false;
};

class TaskTable {
 public:
  enum Mappings { kNoMappings, kCodeMappings, kAllMappings };

  // It reads /proc only for tasks that `caller` may trace.
  explicit TaskTable(const Caller& caller, Mappings mappings = kNoMappings);

  // Valid until the next call of a method that is not const. Give `pid` if the record has it.
  const Task& Find(pid_t tid, pid_t pid = 0) {
    if (tid != last_tid_ || last_ == nullptr) [[unlikely]] {
      last_ = &FindOrLoad(tid, pid);
      last_tid_ = tid;
    }
    return *last_;
  }
  // A snapshot, which later records leave as it is. Never null; empty if nothing is known.
  std::shared_ptr<const AddressSpace> Space(pid_t pid);
  // The extra memory that old snapshots keep alive: all mapping memory, less what the current
  // address spaces would take without sharing.
  size_t OutdatedBytes() const;

  // Reads a running process and its threads from /proc. Call it after recording of the process has
  // begun, so that no change is missed. `open_files` opens its mapped files now instead of on
  // demand.
  void Load(pid_t pid, bool open_files = false);
  // Call after records were lost: drops dead tasks, and rereads the others from /proc.
  void Reload();

  // Adds a thread if `pid` equals `parent_pid`, and otherwise a process.
  void OnFork(pid_t parent_tid, pid_t parent_pid, pid_t tid, pid_t pid);
  // `pid` may be 0 if the record lacks it.
  void OnComm(pid_t tid, pid_t pid, std::string_view comm);
  void OnExec(pid_t pid, std::string_view comm);
  // The entry stays for a short while, since a dying task still causes events.
  void OnExit(pid_t tid, uint64_t time_ns);
  // A mapping is added in two steps: ResolveMapping as soon as its record is read, while the file
  // can still be opened, and OnMapping when the record is reached in time order.
  NewMapping ResolveMapping(pid_t pid, const MappingReport& report, uint64_t time_ns);
  void OnMapping(pid_t pid, NewMapping added);

  // The threads that have not exited, as (tid, pid).
  std::vector<std::pair<pid_t, pid_t>> LiveThreads() const;
  bool HasProcess(pid_t pid) const { return processes_.contains(pid); }
  size_t threads() const { return threads_.size(); }
  size_t processes() const { return processes_.size(); }

 private:
  struct Process {
    size_t threads = 0;
    // Null until it is first needed or read.
    std::shared_ptr<AddressSpace> space;
    TalliedBytes bytes;
  };

  Task& FindOrLoad(pid_t tid, pid_t pid);
  Task& Insert(pid_t tid, pid_t pid, std::string_view comm);
  void Erase(pid_t tid);
  void MarkExited(pid_t tid, Task& task, uint64_t time_ns);
  void MarkTheDead();
  void ExpireExited(uint64_t time_ns);
  bool MayRead(pid_t tid) const;
  const std::shared_ptr<AddressSpace>& SpaceOf(pid_t pid);
  void SetSpace(pid_t pid, std::shared_ptr<AddressSpace> space);
  std::shared_ptr<AddressSpace> ReadSpace(pid_t pid, bool open_files);
  // The file mapping that `copy` replaced, if both hold the same code. See copied_text.h.
  std::optional<Mapping> OriginalOf(const AddressSpace& space, const Mapping& copy);
  MappingSurvey Survey(pid_t pid) const;
  // Returns the text of /proc/PID/maps (empty if unreadable), and the thread it was read through.
  std::pair<std::string, pid_t> ReadMaps(pid_t pid) const;
  bool Keeps(const MappingReport& report) const;

  const Caller& caller_;
  const Mappings mappings_;
  MappedFiles files_;
  // The memory of all address spaces including snapshots, and of only those in `processes_`.
  const ByteTally all_bytes_ = std::make_shared<std::atomic<size_t>>(0);
  const ByteTally current_bytes_ = std::make_shared<std::atomic<size_t>>(0);
  absl::node_hash_map<pid_t, Task> threads_;
  absl::flat_hash_map<pid_t, Process> processes_;
  // As (exit time, tid), oldest first.
  std::deque<std::pair<uint64_t, pid_t>> exited_;
  size_t check_at_;
  std::shared_ptr<AddressSpace> no_space_;
  pid_t last_tid_ = 0;
  const Task* last_ = nullptr;
};

}  // namespace tracerd::inline tasks
