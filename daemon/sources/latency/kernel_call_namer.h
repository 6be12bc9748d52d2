// The frames and stacks of calls in the kernel.
#pragma once

#include <span>

#include "daemon/sources/latency/call_writer.h"
#include "daemon/stacks/kernel_namer.h"

namespace tracerd::sources::latency {

class KernelCallNamer : public CallNamer {
 public:
  explicit KernelCallNamer(BatchBuilder& builder) : builder_(builder) {}

  uint32_t FunctionFrame(const PlannedFunction& function) override;
  uint32_t CallerFrame(const CallerSite& caller) override;
  // `chain` was taken as the function returned to `return_address`, and had room for `most` frames.
  uint32_t AddStack(const PlannedFunction& function, uint64_t return_address,
                    std::span<const uint64_t> chain, size_t most);

 private:
  BatchBuilder& builder_;
  KernelNamer namer_;
  std::vector<uint32_t> frames_;
};

}  // namespace tracerd::sources::latency
