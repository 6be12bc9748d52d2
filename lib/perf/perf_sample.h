// A PERF_RECORD_SAMPLE, parsed. Its views point into the ring: copy what must outlast the call.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace tracerd::inline perf_records {

// A field that the event's sample_type leaves out is 0 or empty.
struct PerfSample {
  // An index into the request's events.
  uint32_t event = 0;
  uint32_t cpu = 0;
  uint64_t time_ns = 0;
  pid_t pid = 0;
  pid_t tid = 0;
  // The sample arrived out of time order: call builder.CountLateRow() if it becomes a row.
  bool late = false;
  // Taken in kernel mode. For scope `own`, `ip` is then 0.
  bool in_kernel = false;

  uint64_t ip = 0;
  // For scope `own`, 0 in place of a kernel address.
  uint64_t address = 0;
  uint64_t period = 0;
  // PERF_SAMPLE_READ, laid out by the event's read_format, to which PERF_FORMAT_LOST may be added.
  std::span<const uint64_t> read;
  // The callchain, leaf first, without its context markers.
  std::span<const uint64_t> kernel_chain;
  std::span<const uint64_t> user_chain;
  // A tracepoint's record, from its common_type on.
  std::string_view raw;
  // A PERF_SAMPLE_REGS_ABI_ value; NONE for a kernel thread, which has no user registers.
  uint64_t user_abi = 0;
  // One for each bit of sample_regs_user, from the lowest.
  std::span<const uint64_t> user_registers;
  // The bytes from the stack pointer up that the kernel could copy.
  std::string_view user_stack;
  // PERF_SAMPLE_WEIGHT, or the whole of PERF_SAMPLE_WEIGHT_STRUCT.
  uint64_t weight = 0;
  uint64_t data_source = 0;
  uint64_t interrupt_abi = 0;
  std::span<const uint64_t> interrupt_registers;
  uint64_t physical_address = 0;
  uint64_t cgroup = 0;

  // What BPF programs recorded just before the sample: the words right below the user stack
  // pointer, and a managed runtime's frames. ParseSample leaves these alone.
  std::span<const uint64_t> red_zone;
  std::span<const uint64_t> capture;
};

// The sample_type bits that ParseSample does not know.
inline constexpr uint64_t kUnparsedSampleFields = PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_AUX;

// Sets the fields that `attr` asks for, and leaves the others. `record` starts with its header, and
// is aligned to 8 bytes. False if it is too short for them.
bool ParseSample(const perf_event_attr& attr, std::span<const uint64_t> record, PerfSample& sample);

// The kernel has the upper half of the address space. On arm64 bit 55 says which half, because the
// byte above it may hold a user pointer's tag. On x86-64 with five levels of page tables, that bit
// is clear in most of the kernel's addresses.
inline bool IsKernelAddress(uint64_t address) {
#if defined(__aarch64__)
  return (address >> 55 & 1) != 0;
#else
  return (address >> 63) != 0;
#endif
}

}  // namespace tracerd::inline perf_records
