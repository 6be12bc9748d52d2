// Reads a target's system calls, native and 32-bit, and hands them out in time order. BPF programs
// on the raw tracepoints sys_enter and sys_exit choose the calls, copy what their arguments point
// to, and write to one ring. So it takes the same few fds whatever the threads, calls and CPUs, and
// the kernel applies the ptrace rule to each call.
//
// Create it and call it on the session's thread.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "daemon/kernel/bpf/ring_wakeup.h"
#include "daemon/kernel/perf/sample_hook.h"
#include "daemon/kernel/syscalls/record_ring.h"
#include "daemon/kernel/syscalls/syscall_programs.h"
#include "daemon/kernel/syscalls/waiting_thread.h"

namespace tracerd::inline kernel_syscalls {

class SyscallSink {
 public:
  virtual ~SyscallSink() = default;

  // Called before each record. Returning false leaves it in the ring for now, unless it is the end.
  virtual bool CatchUp(uint64_t /*time_ns*/) { return true; }
  virtual void OnSyscall(const SyscallRecord& record) = 0;
  // Calls that the kernel could not store; no `count` if their number is unknown.
  virtual void OnSyscallsLost(std::optional<uint64_t> count, uint64_t time_ns) = 0;
  virtual void OnNote(std::string_view code, std::string_view text) = 0;
};

class SyscallReader {
 public:
  // Acquires everything or nothing, quotas included.
  static StatusOr<std::unique_ptr<SyscallReader>> Open(const SourceContext& context,
                                                       SyscallRequest request);

  // With stacks: the hook through which they get managed frames. It is `hook`, unless that is null.
  StatusOr<std::shared_ptr<SampleHook>> Join(std::shared_ptr<SampleHook> hook) const;

  // Begins or resumes recording.
  Status Start() { return programs_->Attach(); }
  void AddWakeups(std::vector<int>& fds) const { fds.push_back(wakeup_.fd()); }

  // Looks at what is new. Returns the time up to which no further record is expected.
  uint64_t Collect(uint64_t now_ns);
  // Hands out the collected records up to `time_ns`. It is cheap when there are none.
  void PassOn(uint64_t time_ns, SyscallSink& sink) {
    if (!ring_->Front(time_ns).empty()) PassOnRecords(time_ns, sink);
  }
  // Passes on the rest up to `time_ns`, and any loss. Returns when to collect again.
  uint64_t Settle(uint64_t time_ns, SyscallSink& sink);
  // Stops or pauses recording, and collects all. Settle(kNever) then passes it on.
  void Stop();

  // Hands out, as kBlocked and with the time of the watermark, the paired calls that have lasted
  // `least_ns` and not returned. Each comes once, unless it is wanted `again`. Calls from before
  // the session are looked for if `find_older`.
  struct BlockedSearch {
    uint64_t least_ns = 0;
    bool again = false;
    bool find_older = false;
  };
  void PassOnBlocked(const BlockedSearch& search, SyscallSink& sink);

  // Every record up to this time has been handed out, except those that arrive late.
  uint64_t watermark_ns() const { return reached_ns_; }
  bool Pairs(const Syscall& call) const { return request_.plans[call.slot].actions & SYSCALL_PAIR; }
  const SyscallPrograms& programs() const { return *programs_; }
  SyscallPrograms& programs() { return *programs_; }

 private:
  SyscallReader(const SourceContext& context, SyscallRequest request)
      : context_(context), request_(std::move(request)) {}

  void PassOnRecords(uint64_t time_ns, SyscallSink& sink);
  void Complete(const syscall_entry& entry, const SyscallRecord& record);
  void CaptureFromProc(const syscall_entry& entry, const SyscallRecord& record);
  void NoteDetachment(pid_t pid, SyscallSink& sink);
  // Returns whether it did, which it cannot while the thread is running.
  bool PassOnWaiting(const syscall_entry& entry, SyscallSink& sink);
  void PassOnOlderCalls(std::span<const syscall_entry> seen, SyscallSink& sink);

  const SourceContext context_;
  const SyscallRequest request_;
  std::unique_ptr<SyscallPrograms> programs_;
  std::unique_ptr<RecordRing> ring_;
  // The ring's own fd is readable for as long as a record waits in it.
  RingWakeup wakeup_;
  RecordParser parser_;
  uint64_t reached_ns_ = 0;
  uint64_t reported_lost_ = 0;
  uint64_t reported_gaps_ = 0;
  uint64_t next_gap_check_ns_ = 0;
  int detachments_ = 0;
  // By thread: the entry time of the call that was handed out as blocked.
  absl::flat_hash_map<uint32_t, uint64_t> blocked_;
};

}  // namespace tracerd::inline kernel_syscalls
