#include "daemon/host/kernel_turns.h"

#include <absl/synchronization/mutex.h>

#include <algorithm>

namespace tracerd::inline host {
namespace {

constexpr absl::Duration kLull = absl::Milliseconds(150);
// Since it asked. Sessions that keep starting must not keep every ended one's buffers allocated.
constexpr absl::Duration kMaxWaitForLull = absl::Seconds(8);
// After that it still lets through the work that the last removal has held up.
constexpr absl::Duration kMaxWaitForUrgent = absl::Milliseconds(500);

struct Turns {
  absl::Mutex mutex;
  absl::CondVar changed;
  int urgent ABSL_GUARDED_BY(mutex) = 0;
  absl::Time lull_at ABSL_GUARDED_BY(mutex);
  bool is_taken ABSL_GUARDED_BY(mutex) = false;
  bool is_hurried ABSL_GUARDED_BY(mutex) = false;
};

Turns& TheTurns() {
  static auto& turns = *new Turns;
  return turns;
}

thread_local int urgent_here = 0;

}  // namespace

UrgentKernelWork::UrgentKernelWork() {
  ++urgent_here;
  Turns& turns = TheTurns();
  const absl::MutexLock lock(&turns.mutex);
  ++turns.urgent;
}

UrgentKernelWork::~UrgentKernelWork() {
  --urgent_here;
  Turns& turns = TheTurns();
  const absl::MutexLock lock(&turns.mutex);
  --turns.urgent;
  turns.lull_at = absl::Now() + kLull;
  turns.changed.SignalAll();
}

SlowKernelWork::SlowKernelWork() {
  if (urgent_here > 0) return;
  const absl::Time lull_deadline = absl::Now() + kMaxWaitForLull;
  Turns& turns = TheTurns();
  const absl::MutexLock lock(&turns.mutex);
  while (turns.is_taken && !turns.is_hurried) turns.changed.Wait(&turns.mutex);
  if (turns.is_hurried) return;
  turns.is_taken = has_turn_ = true;
  const absl::Time urgent_deadline = std::max(lull_deadline, absl::Now() + kMaxWaitForUrgent);
  while (!turns.is_hurried) {
    const absl::Time until =
        turns.urgent > 0 ? urgent_deadline : std::min(turns.lull_at, lull_deadline);
    if (absl::Now() >= until) return;
    turns.changed.WaitWithDeadline(&turns.mutex, until);
  }
}

SlowKernelWork::~SlowKernelWork() {
  if (!has_turn_) return;
  Turns& turns = TheTurns();
  const absl::MutexLock lock(&turns.mutex);
  turns.is_taken = false;
  turns.changed.SignalAll();
}

void SlowKernelWork::Hurry() {
  Turns& turns = TheTurns();
  const absl::MutexLock lock(&turns.mutex);
  turns.is_hurried = true;
  turns.changed.SignalAll();
}

}  // namespace tracerd::inline host
