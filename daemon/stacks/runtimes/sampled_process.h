// One run of one program, as a sample saw it. By the time that the sample is unwound, its pid may
// mean another process, or another program.
#pragma once

#include "daemon/policy/caller.h"
#include "daemon/tasks/address_space.h"

namespace tracerd::inline stacks {

struct OpenedMemory {
  // Read-only. It stays with its address space, so after an exec or an exit it reads nothing.
  Fd fd;
  uid_t owner = 0;
  uint64_t born_ns = 0;
};

class SampledProcess {
 public:
  // `space` was the process's at `seen_ns`.
  SampledProcess(const AddressSpace& space, uint64_t seen_ns);

  pid_t pid() const { return pid_; }
  uint64_t seen_ns() const { return seen_ns_; }

  // These give NotFound if the process has ended. OpenMemory also does after an exec, unless
  // addresses are not randomised; then only the record of the exec tells.
  StatusOr<OpenedMemory> OpenMemory(const Caller& caller) const;
  Status CheckAccess(const Caller& caller) const;

 private:
  pid_t pid_;
  uint64_t seen_ns_;
  // 0 if it is not known.
  uint64_t vdso_ = 0;
};

}  // namespace tracerd::inline stacks
