// What the tests of faults and load share. Each has a short form, and a long one that
// scripts/stress runs. See docs/reliability.md.
#pragma once

#include <random>

#include "lib/base/text.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {

bool IsLongForm();

class StressTest : public DaemonTest {
 protected:
  StressTest();

  // From 0 to `bound` - 1. The sequence follows TRACERD_STRESS_SEED, which is 1 by default.
  uint64_t Random(uint64_t bound) { return random_() % bound; }

 private:
  std::mt19937_64 random_;
};

// A copy of steady_calls, so that probes in it touch nobody else's process.
class SteadyTarget {
 public:
  SteadyTarget(const TempDir& folder, const User& user);

  const std::string& program() const { return program_; }
  pid_t pid() const { return process_.pid(); }
  // Whether its code in memory is that of its file, with no breakpoint.
  bool CodeIsIntact() const;
  // Ends it. False if it had died, or had computed a wrong result.
  bool EndsWell();

 private:
  std::string program_;
  Process process_;
};

// 0 once no session is being set up, running, or being released.
inline size_t SessionThreads(pid_t daemon) { return ThreadsNamed(daemon, "session"); }

// The value on the line of /metrics that starts with `series`.
uint64_t MetricValue(std::string_view metrics, std::string_view series);

}  // namespace tracerd::rig
