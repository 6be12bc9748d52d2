// Keeps BPF programs to a session's target. A program includes bpf/target/filter.h, and asks
// target_allows_current():
//
//   ASSIGN_OR_RETURN(filter_, TargetFilter::Create(context));
//   RETURN_IF_ERROR(filter_->ShareWith(skeleton->obj));    // between its open and its load
//   RETURN_IF_ERROR(filter_->Follow());
//
// The target's CPUs are not its concern.
#pragma once

#include <memory>

#include "daemon/source/source.h"
#include "lib/base/fd.h"

struct bpf_object;
struct target_members_bpf;

namespace tracerd::inline bpf {

// A program on an event of the whole host slows every user's tasks a little. Each takes at least
// this much of the quota `sample_rate`, which bounds their number.
inline constexpr uint64_t kHostWideProgramRate = 5'000;

class TargetFilter {
 public:
  // Takes its own quota. The context's caller and target must outlive it. See target_rule.h for
  // the flag.
  static StatusOr<std::unique_ptr<TargetFilter>> Create(const SourceContext& context,
                                                        bool ends_with_perf_events = false);
  ~TargetFilter();

  Status ShareWith(bpf_object* object) const;
  // Call it once. Until then, a target of processes or threads lets nobody through. A program that
  // was attached to an exec or an exit before this still finds a task that leaves the target there.
  Status Follow();
  // Child processes that were left out for lack of room. Report them as a loss of unknown size.
  uint64_t unfollowed() const;
  // The last task whose exec ended the caller's access; 0 if there has been none.
  pid_t last_detached() const;

 private:
  explicit TargetFilter(const SourceContext& context)
      : caller_(context.caller), target_(context.target) {}

  Status WriteRule(bool ends_with_perf_events) const;
  Status LoadFollowers();
  Status Add(pid_t id) const;

  const Caller& caller_;
  const Target& target_;
  Allowance memory_;
  Allowance fds_;
  Fd rules_;
  Fd members_;
  Fd cgroup_;
  target_members_bpf* followers_ = nullptr;
};

}  // namespace tracerd::inline bpf
