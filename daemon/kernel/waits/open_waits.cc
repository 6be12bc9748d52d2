#include "daemon/kernel/waits/open_waits.h"

#include <unistd.h>

#include "daemon/kernel/syscalls/saved_registers.h"
#include "daemon/policy/access.h"
#include "daemon/stacks/runtimes/capture_scout.h"

namespace tracerd::inline kernel_waits {

std::shared_ptr<OpenWaitStack> OpenWaitStack::Read(const Caller& caller, const detailed_wait& wait,
                                                   uint32_t stack_bytes, TaskTable& tasks,
                                                   SampleQueue& queue) {
  const uint64_t stack_pointer = wait.registers[kSavedStackPointer];
  const wait_task& task = wait.wait.task;
  if (stack_pointer == 0) return nullptr;
  // Unlike process_vm_readv, this never waits for the target's userfaultfd.
  const StatusOr<Fd> memory = Open(fmt::format("/proc/{}/mem", task.tid));
  // The fd keeps to the memory that the thread had before this check.
  if (!memory.ok() || !MayTrace(caller, static_cast<pid_t>(task.tid)).ok()) return nullptr;
  const auto stack = std::make_shared<OpenWaitStack>();
  std::string& bytes = stack->bytes_;
  bytes.resize(stack_bytes);
  bytes.resize(std::max<ssize_t>(
      pread(memory->get(), bytes.data(), bytes.size(), static_cast<off_t>(stack_pointer)), 0));
  stack->record_ = {.time_ns = wait.wait.time_ns, .serial = wait.wait.serial, .task = task};
  std::ranges::copy(wait.registers, stack->record_.registers);

  const SampleStacks::Space space = tasks.Space(static_cast<pid_t>(task.pid));
  if (!LooksCaptured(*space)) return stack;
  queue.AddErrand([stack, space, stack_pointer](SampleStacks& stacks) {
    stack->capture_ = stacks.CaptureBlockedThread(*space, stack->record_.time_ns, stack_pointer);
    stack->has_capture_ = true;
  });
  return stack;
}

StackView OpenWaitStack::view() const {
  StackView view{&record_, bytes_};
  if (has_capture_) view.capture = capture_;
  return view;
}

}  // namespace tracerd::inline kernel_waits
