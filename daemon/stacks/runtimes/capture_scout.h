// Picks, by the names of their files, the processes whose runtime needs a capture in the kernel, so
// that it can start before their first sample is unwound. Any other is found at that sample.
#pragma once

#include "daemon/kernel/perf/perf_reader.h"

namespace tracerd::inline stacks {

bool LooksCaptured(const AddressSpace& space);
// Whether the session's command, which has yet to start, is such a runtime.
bool CommandLooksCaptured(const SourceContext& context);
// Those among the target's processes that run already.
std::vector<std::shared_ptr<const AddressSpace>> ListCaptured(const Target& target,
                                                              PerfReader& reader);

class CaptureScout {
 public:
  // Whether to look at the change's process now.
  bool Wants(const TaskChange& change);

 private:
  pid_t last_pid_ = 0;
  int looks_left_ = 0;
};

}  // namespace tracerd::inline stacks
