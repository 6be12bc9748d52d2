#pragma once

#include <absl/synchronization/mutex.h>

namespace tracerd::inline base {

// Turns off Abseil's deadlock detection. Debian's build has it on, where it takes a global lock for
// every Mutex operation, and may abort.
inline void StopCheckingLockOrder() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

}  // namespace tracerd::inline base
