// Tells when the kernel detaches a thread's perf events, as it does at a set-uid exec. It reports
// that just as it reports an exit, so this keeps the evidence that sets the two apart.
#pragma once

#include <sys/types.h>

#include <memory>

#include "lib/base/fd.h"

namespace tracerd::inline tasks {

class ExecWatch {
 public:
  // Null where perf events cannot be had; a source then says why.
  static std::unique_ptr<ExecWatch> Create(pid_t tid);
  ExecWatch(Fd event, void* ring) : event_(std::move(event)), ring_(ring) {}
  ~ExecWatch();

  // Ready when the ring is half full, and at detachment.
  int fd() const { return event_.get(); }
  // Reads what the kernel has reported. True once the events are detached.
  bool Detached();
  // The last that was seen of the thread is an exec that had not yet mapped its program, which is
  // the point in begin_new_exec() at which the kernel detaches.
  bool inside_exec() const { return inside_exec_; }

 private:
  Fd event_;
  void* ring_;
  bool inside_exec_ = false;
};

}  // namespace tracerd::inline tasks
