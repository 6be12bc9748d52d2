// A chain explains a stretch of a thread's time. Its first step is what the thread was doing, and
// each further step is what the thread that it waited for was doing meanwhile.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "lib/analysis/fold_limits.h"
#include "lib/analysis/waits/wait_places.h"
#include "lib/stream/wait_rows.h"

namespace tracerd::inline analysis {

// An index into a fold's groups, which --by makes.
using GroupId = uint32_t;

struct Step {
  // Whether a thread in this state has work to do.
  enum Need : uint8_t {
    kHeldUp,
    // It waits for a thread, and is held up unless that one is idle.
    kFedByAnother,
    // It chose to wait. That holds up those that wait for it.
    kSleeping,
    kIdle,
  };

  std::string host;
  GroupId group = 0;
  std::string comm;
  ThreadActivity state = ThreadActivity::kRunning;
  WaitReason reason = WaitReason::kNone;
  KnownLock lock = KnownLock::kNone;
  Need need = kHeldUp;
  bool is_deadlocked = false;
  // The function of the stack's own frame.
  std::optional<FunctionId> function;
  std::string object;
  std::string detail;
  // A task outside the target that ended the wait, or any that had the CPU.
  std::string by_comm;
  // For a thread that runs: one of the stacks that have the function.
  std::optional<StackId> stack;

  // Steps that are alike in all of the above are one step, with these from the first of them.
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint32_t by_pid = 0;
  uint32_t by_tid = 0;
};

using StepId = uint32_t;
using ChainId = uint32_t;
// Nanoseconds by chain. A sample stands for more or less than the time around it, so the chain of a
// thread that runs at no known place makes up the difference, which may be negative.
using ChainTimes = absl::flat_hash_map<ChainId, double>;

class Chains {
 public:
  static constexpr ChainId kEnd = UINT32_MAX;
  static constexpr size_t kMaxSteps = 8;

  struct Link {
    StepId step = 0;
    ChainId next = kEnd;
    StepId root = 0;
    size_t steps = 1;
    // The stack from which the next step's thread ended this step's wait.
    std::optional<StackId> woken_from;
  };

  StepId Add(Step step);
  // A step that would repeat the next, as in a queue for one lock, is left out. So is the second
  // step of a chain that would be too long.
  ChainId Join(StepId step, ChainId next = kEnd, std::optional<StackId> woken_from = std::nullopt);

  const Step& step(StepId id) const { return steps_[id]; }
  const Link& link(ChainId id) const { return links_[id]; }
  const Step& first(ChainId id) const { return steps_[links_[id].step]; }
  const Step& root(ChainId id) const { return steps_[links_[id].root]; }

 private:
  using StepKey =
      std::tuple<std::string, std::string, ThreadActivity, WaitReason, KnownLock, Step::Need, bool,
                 int64_t, std::string, std::string, std::string, GroupId>;

  // Steps lose their object once the first is full, and nearly all the rest once the second is.
  FoldRoom object_room_{kWaitObjectLimit};
  FoldRoom step_room_{kWaitStepLimit};
  FoldRoom chain_room_{kWaitChainLimit};
  std::deque<Step> steps_;
  std::vector<Link> links_;
  absl::flat_hash_map<StepKey, StepId> step_ids_;
  absl::flat_hash_map<std::pair<StepId, ChainId>, ChainId> chain_ids_;
};

}  // namespace tracerd::inline analysis
