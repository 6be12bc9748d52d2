// Detects that the kernel has detached a thread's perf events, as it does at a set-uid exec. perf
// reports this as an ordinary exit, so the class tracks whether an exec was in progress.
#pragma once

#include <sys/types.h>

#include <memory>

#include "lib/base/fd.h"

namespace tracerd::inline tasks {

class ExecWatch {
 public:
  // Returns null if perf events are unavailable. Sources report that error themselves.
  static std::unique_ptr<ExecWatch> Create(pid_t tid);
  ExecWatch(Fd event, void* ring) : event_(std::move(event)), ring_(ring) {}
  ~ExecWatch();

  // Ready when the ring is half full, and at detachment.
  int fd() const { return event_.get(); }
  // Reads what the kernel has reported. True once the events are detached.
  bool Detached();
  // True if the thread's last record was an exec that had not yet mapped its program. The kernel
  // detaches events at that point, in begin_new_exec().
  bool inside_exec() const { return inside_exec_; }

 private:
  Fd event_;
  void* ring_;
  bool inside_exec_ = false;
};

}  // namespace tracerd::inline tasks
