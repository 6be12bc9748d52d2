// The kernel's word on which user, cgroup and name each process of a target has had. /proc cannot
// tell that of a process that has gone, nor when a process moved. Not thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "daemon/kernel/bpf/ring_wakeup.h"
#include "daemon/policy/quotas.h"
#include "daemon/source/target.h"

struct ring_buffer;
struct task_journal_bpf;

namespace tracerd::inline labels {

using UserAndGroup = std::pair<uid_t, gid_t>;

struct ProcessFacts {
  // The effective one.
  uid_t uid = 0;
  // Empty if it is not known.
  std::string cgroup;
  std::string name;
  // These two are kept only for origins. The owner is the caller for whom it passes the ptrace
  // rule.
  std::optional<UserAndGroup> owner;
  std::vector<pid_t> ancestors;

  bool operator==(const ProcessFacts&) const = default;
};

class TaskJournal {
 public:
  struct Entry {
    enum Kind { kStart, kChange, kExit };
    Kind kind = kChange;
    uint64_t time_ns = 0;
    pid_t pid = 0;
    ProcessFacts facts;
    // Only if the journal finds owners.
    pid_t parent = 0;
  };

  // Follows the target's cgroup, or its processes as they are given to Follow, or else the host.
  // Unless `sees_renames`, names are only as of the last other change.
  static StatusOr<std::unique_ptr<TaskJournal>> Open(const Caller& caller, Quotas& quotas,
                                                     const Target& target, bool sees_renames,
                                                     bool finds_owners,
                                                     std::function<void(Entry)> take);
  ~TaskJournal();

  // With its future descendants.
  void Follow(pid_t pid);
  // Passes on what has happened since the last call.
  void Read();
  // Ready when the buffer is filling up.
  int fd() const { return wakeup_.fd(); }
  bool has_lost_entries() const;

 private:
  TaskJournal() = default;
  static int OnRecord(void* journal, void* record, size_t size);

  Allowance fds_;
  RingWakeup wakeup_;
  std::function<void(Entry)> take_;
  task_journal_bpf* object_ = nullptr;
  ring_buffer* ring_ = nullptr;
};

}  // namespace tracerd::inline labels
