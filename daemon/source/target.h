// What a session measures, resolved and checked against the caller's scope.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "lib/base/fd.h"

namespace tracerd::inline source {

struct Target {
  // Scope `own` only ever has kProcesses or kThreads; or kNone, for a source that needs no target.
  enum Kind { kNone, kProcesses, kThreads, kCgroup, kHost };
  Kind kind = kNone;
  // Which descendants belong to a target of kProcesses.
  enum Children { kFutureChildren, kAllChildren, kNoChildren };
  Children children = kFutureChildren;
  // Distinct process or thread ids, in the daemon's pid namespace. The ids named in the spec come
  // first; with kAllChildren, their descendants at set-up follow. ListTargetProcesses gives the
  // current list.
  std::vector<pid_t> ids;
  size_t descendant_count = 0;
  // The start time of each task in `ids`, to detect that an id has been reused.
  std::map<pid_t, uint64_t> start_ticks;
  // Some descendants are not in `ids`, since the caller may not trace them.
  bool has_hidden_descendants = false;
  // The target is a command that waits before its exec until every source has started.
  bool from_exec = false;
  // Empty means every CPU, including those that come online later.
  std::vector<uint32_t> cpus;
  // For kCgroup: the open cgroup v2 directory, and its path from the hierarchy's root.
  Fd cgroup;
  std::string cgroup_path;
  // If set, the rows of a process for which it is false at their time are left out when they are
  // flushed. A source may ask first, to save the work of making them.
  std::function<bool(pid_t pid, uint64_t time_ns)> selects;

  bool per_task() const { return kind == kProcesses || kind == kThreads; }
  std::span<const pid_t> named() const {
    return std::span(ids).first(ids.size() - descendant_count);
  }
  std::span<const pid_t> descendants() const { return std::span(ids).last(descendant_count); }
  bool follows_children() const { return kind == kProcesses && children != kNoChildren; }
  bool HasCpu(uint32_t cpu) const {
    return cpus.empty() || std::find(cpus.begin(), cpus.end(), cpu) != cpus.end();
  }
  // The process in whose file system the spec's paths are resolved; 0 if there is none.
  pid_t path_owner() const { return ids.empty() ? 0 : ids.front(); }
};

}  // namespace tracerd::inline source
