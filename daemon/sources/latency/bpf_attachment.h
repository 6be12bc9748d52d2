// The timing programs, and what attaches them to a plan's functions.
#pragma once

#include "daemon/sources/latency/bpf_programs.h"
#include "daemon/sources/latency/results.h"

namespace tracerd::sources::latency {

class BpfAttachment {
 public:
  virtual ~BpfAttachment() = default;

  const CallPrograms& programs() const { return *programs_; }

  // These follow the calls of Source. During a pause nothing is attached.
  virtual Status Start() = 0;
  virtual Status Pause() = 0;
  virtual void AddWakeups(std::vector<int>& /*fds*/) const {}
  virtual StatusOr<uint64_t> Drain(uint64_t /*now_ns*/) { return kNever; }
  virtual void Stop(v1::Totals& /*totals*/) {}

  // The number of calls for which the kernel skipped the programs, since the last TakeMissed.
  virtual uint64_t TakeMissed() { return 0; }

 protected:
  std::unique_ptr<CallPrograms> programs_;
};

// Both functions keep references to their arguments. AttachToKernelFunctions may remove functions
// that cannot be probed from the plan.
StatusOr<std::unique_ptr<BpfAttachment>> AttachToKernelFunctions(CallSetup& setup, bool use_fentry);
StatusOr<std::unique_ptr<BpfAttachment>> AttachToUserFunctions(CallSetup& setup,
                                                               CallResults& results);

}  // namespace tracerd::sources::latency
