// Turns the records of waits and stacks into samples that a StackWorker can unwind.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <string>
#include <vector>

#include "daemon/kernel/waits/wait_joiner.h"
#include "daemon/stacks/kernel_namer.h"
#include "daemon/stacks/sample_queue.h"

namespace tracerd::inline kernel_waits {

std::string CommOf(const wait_task& task);

// A row points into its arguments and this object, and lasts until the next call. It has no time.
class WaitSamples {
 public:
  // Without a stack, the row has only the place at which the thread left user code.
  SampleRow OfWait(const detailed_wait& wait, const StackView* stack);
  SampleRow OfStack(const StackView& stack);

 private:
  void SetRegisters(std::span<const __u64> saved, PerfSample& sample);
  std::span<const uint64_t> WithoutTracer(std::span<const uint64_t> chain);

  std::vector<uint64_t> registers_;
  uint64_t program_counter_ = 0;
  KernelNamer kernel_;
  absl::flat_hash_map<uint64_t, bool> calls_program_;
};

}  // namespace tracerd::inline kernel_waits
