// Orders the daemon's use of the kernel's global tracing locks.
//
// The kernel holds them for most of a second to remove a tracefs instance, and every session needs
// them many times to start or to stop. Nobody waits for a removal, so removals go last, one at a
// time.
#pragma once

namespace tracerd::inline host {

// Marks the start or the stop of a session, for which a caller waits. It never blocks.
class UrgentKernelWork {
 public:
  UrgentKernelWork();
  UrgentKernelWork(const UrgentKernelWork&) = delete;
  UrgentKernelWork& operator=(const UrgentKernelWork&) = delete;
  ~UrgentKernelWork();
};

// Waits for the others of its kind, and for a lull in urgent work, which it gives up on after some
// seconds. On a thread that is doing urgent work it does not wait.
class SlowKernelWork {
 public:
  SlowKernelWork();
  SlowKernelWork(const SlowKernelWork&) = delete;
  SlowKernelWork& operator=(const SlowKernelWork&) = delete;
  ~SlowKernelWork();

  // For a daemon that is ending: from now on nothing waits.
  static void Hurry();

 private:
  bool has_turn_ = false;
};

}  // namespace tracerd::inline host
