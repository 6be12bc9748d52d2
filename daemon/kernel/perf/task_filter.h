// Which processes' records a session may hand out. An inherited event cannot be taken from one
// child alone, so a child that the caller may no longer trace is left out here.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <functional>
#include <optional>

#include "daemon/kernel/perf/perf_reader.h"
#include "daemon/kernel/perf/side_band.h"

namespace tracerd::inline perf {

class TaskFilter {
 public:
  // `exit_is_pending(tid)` looks at the newest records for the thread's exit.
  TaskFilter(const Caller& caller, const Target& target, std::function<bool(pid_t)> exit_is_pending)
      : caller_(caller), target_(target), exit_is_pending_(std::move(exit_is_pending)) {}

  // For CPU-wide events that stand in for per-task ones: only the target's processes.
  void FollowOnlyTarget();
  // Turns off the access checks, for a reader that has no events and so no records to withhold.
  void OnlyNoteDetachments() { checks_tasks_ = false; }

  bool Covers(pid_t pid, pid_t tid) const {
    return followed_ ? followed_->contains(target_.kind == Target::kThreads ? tid : pid)
                     : !denied_.contains(pid);
  }
  bool Allows(pid_t pid, pid_t tid, uint64_t time_ns) {
    if (followed_) [[unlikely]] {
      return Covers(pid, tid);
    }
    return denied_.empty() || !Withholds(pid, time_ns);
  }
  bool Denies(pid_t pid) const { return denied_.contains(pid); }
  // Records that were left out for lack of rights.
  uint64_t withheld() const { return withheld_; }

  // Call with changes in time order. Checks the ptrace rule again at each exec.
  void OnChange(const TaskChange& change, PerfSink& sink);
  // Checks the ptrace rule for some of the threads on each call, since PR_SET_DUMPABLE and setuid()
  // leave no record.
  void Recheck(const TaskTable& tasks, PerfSink& sink);

 private:
  struct Denial {
    uint64_t from_ns = 0;
    bool seen_gone = false;
  };

  bool IsRoot(pid_t pid) const;
  bool IsExcludedChild(pid_t pid) const;
  void Follow(const TaskChange& change);
  bool Withholds(pid_t pid, uint64_t time_ns);
  void Check(pid_t tid, pid_t pid, uint64_t from_ns, PerfSink& sink);
  void CheckForDetach(const TaskChange& exit, PerfSink& sink);
  void Note(std::string_view code, std::string_view text, PerfSink& sink);

  const Caller& caller_;
  const Target& target_;
  std::function<bool(pid_t)> exit_is_pending_;
  std::optional<absl::flat_hash_set<pid_t>> followed_;
  absl::flat_hash_map<pid_t, Denial> denied_;
  // Processes that have run an exec, and not yet mapped its program.
  absl::flat_hash_set<pid_t> inside_exec_;
  bool checks_tasks_ = true;
  bool awaits_exec_ = false;
  uint64_t withheld_ = 0;
  pid_t last_rechecked_ = 0;
  int notes_ = 0;
};

}  // namespace tracerd::inline perf
