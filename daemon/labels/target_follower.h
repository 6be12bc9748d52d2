// Keeps a session on the target of a Selector, as its processes come and go.
//
// Sources that give a row for each sample or event can watch the whole host and leave out the rows
// of other tasks, and so miss nothing. The others, and all sources of a plain user, are attached to
// the processes that match, and attached again when there are new ones.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/labels/selector.h"
#include "daemon/source/target.h"

namespace tracerd::inline labels {

// Whether all that the source gives is rows that can be kept or left out by their own task.
bool CanSelectRowsOf(const v1::SourceSpec& source);

class TargetFollower {
 public:
  // Keeps references to `spec` and `caller`.
  TargetFollower(Selector selector, const v1::SessionSpec& spec, const Caller& caller);

  const Selector& selector() const { return selector_; }
  // An older kernel cannot follow a process's new threads without its new children.
  bool takes_in_children() const;
  // Whether the sources watch the whole host.
  bool selects_rows() const { return selects_rows_; }

  // What to attach the sources to now; nothing if they would have no process.
  StatusOr<std::optional<Target>> Resolve();
  // Whether anything matched at the last look.
  bool has_members() const { return !members_.processes.empty(); }
  // Whether the processes that match are no longer those of the last Resolve.
  bool HasChanged();
  // Whether one of them is not covered by the target of the last Resolve, or has taken another
  // name.
  bool HasNewcomers();

  // When it last looked, and when to look again: searching takes a bounded share of the time.
  uint64_t looked_ns() const { return looked_ns_; }
  uint64_t next_look_ns() const { return next_look_ns_; }
  // For the time that attaching took.
  void Rest(uint64_t busy_ns);

 private:
  struct Members {
    std::vector<std::string> cgroups;
    std::set<pid_t> processes;
  };

  Members Look();
  bool DescendsFromMember(pid_t pid) const;

  const Selector selector_;
  const v1::SessionSpec& spec_;
  const Caller& caller_;
  bool selects_rows_ = false;
  // While only one cgroup has ever matched, the sources attach to that, and not to processes.
  bool uses_cgroup_;
  Members members_;
  uint64_t looked_ns_ = 0;
  uint64_t next_look_ns_ = 0;
};

}  // namespace tracerd::inline labels
