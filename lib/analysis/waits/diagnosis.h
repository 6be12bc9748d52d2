// Ranks what a WaitFold has found, by root cause.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/analysis/waits/wait_fold.h"

namespace tracerd::inline analysis {

struct Finding {
  // A part of the root cause, such as a function or a task that had the CPU.
  struct Part {
    StepId step = 0;
    uint64_t ns = 0;
  };

  // It stands for all chains with the same root cause.
  ChainId chain = 0;
  uint64_t ns = 0;
  double share = 0;
  bool is_estimated = false;
  // The largest first.
  std::vector<Part> parts;
  // It is the running time that is left once the hottest functions have findings of their own.
  bool is_spread = false;
  bool ran_alone = false;
};

struct IdleGroup {
  StepId step = 0;
  size_t threads = 0;
  uint64_t ns = 0;
};

struct Diagnosis {
  // Unset if it is of all threads.
  std::optional<GroupId> group;
  size_t threads = 0;
  // The time is the critical path of a command, and not that of all working threads.
  bool is_critical_path = false;
  bool is_mostly_idle = false;
  uint64_t elapsed_ns = 0;
  // The time that shares are of, and its split.
  uint64_t total_ns = 0;
  ActivityTimes split{};
  // The largest first.
  std::vector<Finding> findings;
  // Threads that did next to nothing, and that no finding names. The largest group first.
  std::vector<IdleGroup> idle;
};

Diagnosis Diagnose(const WaitFold& fold);
// One for each of the fold's groups, of its threads' working time. The largest comes first.
std::vector<Diagnosis> DiagnoseEachGroup(const WaitFold& fold);

}  // namespace tracerd::inline analysis
