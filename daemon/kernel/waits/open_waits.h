// Reads the stacks of threads that are still waiting, and for which the kernel has sent none.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "daemon/kernel/waits/wait_joiner.h"
#include "daemon/stacks/sample_queue.h"

namespace tracerd::inline kernel_waits {

class OpenWaitStack {
 public:
  // Null if the thread has no user stack, or is not the caller's to trace. A managed runtime's
  // frames are read by an errand, which the queue should run before view() is called.
  static std::shared_ptr<OpenWaitStack> Read(const Caller& caller, const detailed_wait& wait,
                                             uint32_t stack_bytes, TaskTable& tasks,
                                             SampleQueue& queue);
  StackView view() const;

 private:
  stack_record record_{};
  std::string bytes_;
  std::vector<uint64_t> capture_;
  std::atomic<bool> has_capture_ = false;
};

}  // namespace tracerd::inline kernel_waits
