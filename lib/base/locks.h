#pragma once

#include <absl/synchronization/mutex.h>

namespace tracerd::inline base {

// Debian's Abseil checks the order of every lock, under one lock of its own, and may abort.
inline void StopCheckingLockOrder() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

}  // namespace tracerd::inline base
