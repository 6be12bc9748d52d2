// Raises USDT semaphores where the kernel would miss them.
//
// The kernel finds a semaphore by its offset in the file, and raises it in the first writable
// mapping of that page. lld and mold let two writable segments share the page, so while the file is
// being loaded the kernel raises the wrong copy. The first segment is made read-only straight
// after, so the kernel does lower the right one when it removes the probes. This adds the missing
// step: a probe on the file's start-up code has the process wait while the daemon writes the
// semaphores.
#pragma once

#include "daemon/kernel/probes/uprobe_layout.h"

namespace tracerd::sources::events {

struct SemaphoreHook {
  ProbeSite site;
  std::shared_ptr<ThreadHold> hold;
};

// `markers` are in `file`, and each has a `shared_page`. Keeps a reference to `caller`.
StatusOr<SemaphoreHook> MakeSemaphoreHook(const Caller& caller, const UserBinary& file,
                                          const std::vector<UsdtProbe>& markers);

}  // namespace tracerd::sources::events
