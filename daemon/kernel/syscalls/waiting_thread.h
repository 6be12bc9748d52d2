// What /proc shows of a thread that is inside a system call. It stands in for the BPF programs,
// which run only at a call's two ends.
#pragma once

#include <optional>

#include "daemon/kernel/syscalls/syscall_record.h"
#include "daemon/policy/caller.h"
#include "lib/base/fd.h"

namespace tracerd::inline kernel_syscalls {

// A thread's memory, if the caller may trace the thread. It reads nothing once the thread has run
// another program.
class ThreadMemory {
 public:
  static std::optional<ThreadMemory> Open(const Caller& caller, pid_t tid);

  // Shorter than `bytes` if not all of it can be read. It brings in no page of a file, since that
  // can block for ever, as where FUSE serves it.
  std::string Read(uint64_t address, size_t bytes) const;
  // Adds to the parser's record what `plan` wants of the call's inputs, and it lacks.
  void Capture(const syscall_plan& plan, const SyscallRecord& record, RecordParser& parser) const;
  // False once the thread has run another program.
  bool is_in_use() const { return PageEntry(0).has_value(); }

 private:
  ThreadMemory(Fd memory, Fd pages) : memory_(std::move(memory)), pages_(std::move(pages)) {}
  std::optional<uint64_t> PageEntry(uint64_t address) const;

  Fd memory_;
  Fd pages_;
};

struct WaitingThread {
  // Nothing unless the thread sleeps inside a call.
  static std::optional<WaitingThread> Read(pid_t pid, pid_t tid);

  // Its time is 0.
  syscall_entry entry{};
  uint64_t stack_pointer = 0;
  uint64_t program_counter = 0;

  bool IsInSameCall(const WaitingThread& other) const;
};

}  // namespace tracerd::inline kernel_syscalls
