#include "daemon/sources/samples/blocked_threads.h"

#include <unistd.h>

#include "daemon/policy/access.h"
#include "daemon/stacks/runtimes/capture_scout.h"

namespace tracerd::sources::samples {
namespace {

// /proc/TID/syscall holds "running", or else ends with the stack pointer and the program counter.
std::optional<std::pair<uint64_t, uint64_t>> ReadStackAndProgramCounter(pid_t tid) {
  const std::string text = ReadFile(fmt::format("/proc/{}/syscall", tid)).value_or("");
  const std::vector<std::string_view> words = Words(text);
  if (words.size() < 3) return std::nullopt;
  const uint64_t stack = ParseInteger<uint64_t>(words[words.size() - 2], 16).value_or(0);
  const uint64_t counter = ParseInteger<uint64_t>(words.back(), 16).value_or(0);
  if (stack == 0 || counter == 0) return std::nullopt;
  return std::pair(stack, counter);
}

}  // namespace

void BlockedThreads::Abandon(pid_t tid, uint64_t time_ns) {
  const auto wait = waits_.find(tid);
  if (wait == waits_.end()) return;
  if (!wait->second.from_proc) queue_.AddLoss(kKernelStage, 1, time_ns, std::nullopt);
  Release(tid);
}

void BlockedThreads::Hold(SampleRow row, bool from_proc) {
  const pid_t tid = row.sample.tid;
  Abandon(tid, row.sample.time_ns);
  // Load the mappings now if they are unknown, since the process may exit soon after it wakes.
  tasks_.Space(row.sample.pid);
  if (held_bytes_ >= capacity_bytes_) row.Shed();
  std::vector<uint64_t> storage(row.words());
  row.MoveInto(storage.data());
  held_bytes_ += storage.size() * 8;
  waits_[tid] = {std::move(row), std::move(storage), from_proc};
}

void BlockedThreads::Release(pid_t tid) {
  const auto wait = waits_.find(tid);
  if (wait == waits_.end()) return;
  held_bytes_ -= wait->second.storage.size() * 8;
  waits_.erase(wait);
}

void BlockedThreads::End(pid_t tid, uint64_t time_ns) {
  const auto wait = waits_.find(tid);
  if (wait == waits_.end() || time_ns < wait->second.row.sample.time_ns) return;
  SampleRow& row = wait->second.row;
  row.sample.period = time_ns - std::exchange(row.sample.time_ns, time_ns);
  row.sample.late = false;
  const LateCapture* late = wait->second.late.get();
  if (late != nullptr && late->read_ns <= time_ns) row.sample.capture = late->words;
  queue_.AddWithMappings(std::move(row), tasks_);
  Release(tid);
}

void BlockedThreads::OnSwitch(const PerfSwitch& change) {
  if (!change.out) return End(change.tid, change.time_ns);
  const auto wait = waits_.find(change.tid);
  if (change.preempted && wait != waits_.end() && !wait->second.from_proc) Release(change.tid);
}

void BlockedThreads::EndAll(uint64_t time_ns) {
  std::vector<pid_t> tids;
  for (const auto& [tid, wait] : waits_) tids.push_back(tid);
  std::sort(tids.begin(), tids.end());
  for (const pid_t tid : tids) End(tid, time_ns);
  waits_.clear();
  held_bytes_ = 0;
}

void BlockedThreads::AddIfBlocked(const Caller& caller, pid_t tid, uint32_t stack_bytes) {
  // Unlike process_vm_readv, this never waits for the target's userfaultfd.
  const StatusOr<Fd> memory = Open(fmt::format("/proc/{}/mem", tid));
  const auto pointers = ReadStackAndProgramCounter(tid);
  const uint64_t now_ns = NowNs();
  if (!memory.ok() || !pointers || waits_.contains(tid)) return;
  const auto [stack_pointer, program_counter] = *pointers;
  std::string stack(stack_bytes, '\0');
  stack.resize(std::max<ssize_t>(
      pread(memory->get(), stack.data(), stack.size(), static_cast<off_t>(stack_pointer)), 0));
  // Check access last, so that the check covers everything read above.
  if (!MayTrace(caller, tid).ok()) return;

  const Architecture& cpu = HostArchitecture();
  SampleRow row;
  std::vector<uint64_t> registers;
  for (size_t bit = 0; bit < cpu.perf_registers.size(); ++bit) {
    const uint8_t number = cpu.perf_registers[bit];
    if (number != cpu.stack_pointer && number != cpu.program_counter) continue;
    row.quirks.register_mask |= uint64_t{1} << bit;
    registers.push_back(number == cpu.stack_pointer ? stack_pointer : program_counter);
  }
  const Task& task = tasks_.Find(tid);
  row.comm = task.comm();
  row.sample = {.time_ns = now_ns,
                .pid = task.pid(),
                .tid = tid,
                .in_kernel = true,
                .user_chain = {&pointers->second, 1},
                .user_abi = PERF_SAMPLE_REGS_ABI_64,
                .user_registers = registers,
                .user_stack = stack};
  Hold(std::move(row), true);
  CaptureLate(waits_[tid], stack_pointer);
}

void BlockedThreads::CaptureLate(Wait& wait, uint64_t stack_pointer) {
  const SampleStacks::Space space = tasks_.Space(wait.row.sample.pid);
  if (!LooksCaptured(*space)) return;
  wait.late = std::make_shared<LateCapture>();
  queue_.AddErrand([late = wait.late, space, time_ns = wait.row.sample.time_ns,
                    stack_pointer](SampleStacks& stacks) {
    late->words = stacks.CaptureBlockedThread(*space, time_ns, stack_pointer);
    late->read_ns = NowNs();
  });
}

}  // namespace tracerd::sources::samples
