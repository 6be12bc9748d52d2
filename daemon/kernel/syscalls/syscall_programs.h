// The BPF programs of bpf/syscalls.bpf.c, loaded for one target, and their maps.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "bpf/syscalls.h"
#include "daemon/kernel/bpf/links.h"
#include "daemon/kernel/bpf/target_filter.h"
#include "daemon/kernel/syscalls/syscall_table.h"
#include "lib/base/units.h"

struct syscalls_bpf;

namespace tracerd::inline kernel_syscalls {

struct SyscallRequest {
  // `actions` are SYSCALL_SEND_ENTRY, SYSCALL_SEND_EXIT, SYSCALL_PAIR and SYSCALL_COUNT.
  void Add(const Syscall& call, uint8_t actions, std::span<const syscall_capture> captures = {});

  // By slot.
  std::vector<syscall_plan> plans = std::vector<syscall_plan>(SYSCALL_SLOTS);
  // For paired calls.
  bool failed = false;
  uint64_t slower_than_ns = 0;
  bool stacks = false;
  // Calls are counted for each process.
  bool by_process = false;
  // Few records are expected, so the buffer is small, whatever the spec says.
  bool is_sparse = false;
  // A PerfReader on the same target notes the children that are detached at an exec.
  bool leaves_notes_to_others = false;
};

class SyscallPrograms {
 public:
  // Takes its own quota.
  static StatusOr<std::unique_ptr<SyscallPrograms>> Load(const SourceContext& context,
                                                         const SyscallRequest& request);
  ~SyscallPrograms();

  // While they are attached, every call on the host takes the kernel's slower path.
  Status Attach();
  void Detach() { links_.Clear(); }

  int ring_fd() const;
  // The array whose program runs after each record with a stack, and may add managed frames.
  int next_program_fd() const;
  uint64_t ring_bytes() const { return ring_bytes_; }
  // Rows for which the ring had no room.
  uint64_t lost() const;
  // Grows whenever an unknown number of the target's calls may have gone unseen.
  uint64_t CountGaps() const;
  // The last entry of each thread that has been seen since Attach. Its time is 0 if the call is
  // over.
  std::vector<syscall_entry> ReadEntries() const;
  // By slot, since the programs were loaded.
  std::vector<syscall_total> ReadTotals() const;
  // With `by_process`: what has been counted since the last call.
  std::vector<std::pair<syscall_total_key, syscall_total>> TakeProcessTotals();

 private:
  SyscallPrograms() = default;
  Status SizeMaps(const SourceContext& context, const SyscallRequest& request);

  Allowance memory_;
  Allowance fds_;
  std::unique_ptr<TargetFilter> filter_;
  syscalls_bpf* object_ = nullptr;
  uint64_t ring_bytes_ = 0;
  Fd exit_watch_;
  // By pid and slot: the kernel's totals when they were last taken.
  std::map<std::pair<uint32_t, uint32_t>, syscall_total> taken_;
  Links links_;
};

}  // namespace tracerd::inline kernel_syscalls
