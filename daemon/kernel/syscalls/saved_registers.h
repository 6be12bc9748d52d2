// The user registers that the kernel saves on entry, as a BPF program copies them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "lib/perf/perf_sample.h"

namespace tracerd::inline kernel_syscalls {

// From the order of struct pt_regs to that of a perf sample, which then points into `storage`. On
// x86-64 the registers themselves say whether the code is of 32 bits.
inline void SetSavedRegisters(std::span<const uint64_t> saved, bool is_32_bit,
                              std::vector<uint64_t>& storage, PerfSample& sample) {
#if defined(__x86_64__)
  // ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15.
  constexpr size_t kPlaces[] = {10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0};
  constexpr size_t kCodeSegmentPlace = 17;
  constexpr uint16_t kCodeSegmentOf32Bits = 0x23;
  if (saved.size() <= std::ranges::max(kPlaces)) return;
  storage.clear();
  for (const size_t place : kPlaces) storage.push_back(saved[place]);
  is_32_bit = static_cast<uint16_t>(saved[kCodeSegmentPlace]) == kCodeSegmentOf32Bits;
#else
  // x0 to x30, sp and pc.
  constexpr size_t kRegisters = 33;
  if (saved.size() < kRegisters) return;
  storage.assign(saved.begin(), saved.begin() + kRegisters);
#endif
  sample.user_registers = storage;
  sample.user_abi = is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
}

// Where struct pt_regs has them, in words.
#if defined(__x86_64__)
inline constexpr size_t kSavedStackPointer = 19;
inline constexpr size_t kSavedProgramCounter = 16;
#else
inline constexpr size_t kSavedStackPointer = 31;
inline constexpr size_t kSavedProgramCounter = 32;
#endif

}  // namespace tracerd::inline kernel_syscalls
