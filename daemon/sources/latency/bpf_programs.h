// The programs and maps of bpf/call_timing.bpf.c, loaded for one source.
#pragma once

#include <linux/bpf.h>

#include <memory>
#include <vector>

#include "bpf/call_timing.h"
#include "daemon/kernel/bpf/target_filter.h"
#include "daemon/kernel/probes/trap_cost.h"
#include "daemon/sources/latency/call_source.h"
#include "lib/base/fd.h"

struct call_timing_bpf;

namespace tracerd::sources::latency {

class CallPrograms {
 public:
  enum Program { kHit, kReturn, kFentry, kFexit };

  struct Options {
    bool use_fentry = false;
    // Whether tasks outside the target can reach the programs.
    bool filters_tasks = false;
    // For user functions.
    const TrapCost* cost = nullptr;
  };

  // What an fentry or fexit program is loaded for.
  struct FentryTarget {
    uint32_t btf_id = 0;
    // The fd of a module's BTF; 0 for the kernel's own.
    int btf_fd = 0;
    uint32_t argument_slots = 0;
  };

  // With `use_fentry`, `targets` has one entry for each of the plan's functions.
  static StatusOr<std::unique_ptr<CallPrograms>> Load(
      const CallSetup& setup, const Options& options,
      const std::vector<FentryTarget>& targets = {});
  ~CallPrograms();

  // Loads a copy of a program with `number` built in (see CALL_COPY_MARK): the number of a probe
  // event, or of an fentry target's function.
  StatusOr<Fd> Instance(Program program, uint32_t number, const FentryTarget& target) const;
  Status AddSite(uint64_t key, const call_site& site) const;

  // Shared with the running programs.
  volatile call_state& state() const;
  int frames_fd() const;
  int cells_fd() const;
  int events_fd() const;
  uint64_t ring_bytes() const { return ring_bytes_; }
  // Child processes that could not be followed.
  uint64_t unfollowed() const;

 private:
  CallPrograms() = default;

  Status SizeMaps(const CallSetup& setup);

  Allowance memory_;
  uint64_t ring_bytes_ = 0;
  call_timing_bpf* timing_ = nullptr;
  std::unique_ptr<TargetFilter> filter_;
};

}  // namespace tracerd::sources::latency
