// function_graph's settings are global, and before Linux 6.11 so is the tracer. One session at a
// time on the host, of any daemon, may change them, and only while nobody else uses them. What they
// were is saved in the runtime directory first, so that a sweep can restore them after a crash.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/policy/caller.h"
#include "lib/base/fd.h"

namespace tracerd::inline tracefs {

class GraphLease {
 public:
  // With `top_level`, the lease also covers every top-level setting that a Recorder changes. Lists
  // that it covers, such as set_graph_function, start empty. A refusal names the current user.
  static StatusOr<std::unique_ptr<GraphLease>> Acquire(const Caller& caller, bool top_level);
  // Restores the settings.
  ~GraphLease();

 private:
  explicit GraphLease(Fd lock) : lock_(std::move(lock)) {}

  Fd lock_;
};

// Restores the settings if the lease's holder died. Returns true if it did so.
StatusOr<bool> RestoreAbandonedLease();

}  // namespace tracerd::inline tracefs
