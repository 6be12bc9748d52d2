#include "lib/binary/architecture.h"

#include <elf.h>
#include <linux/perf_event.h>

#include <bit>
#include <initializer_list>

#include "lib/binary/foreign_registers.h"

namespace tracerd::inline binary {
namespace {

constexpr uint64_t Bits(std::initializer_list<int> numbers) {
  uint64_t bits = 0;
  for (const int number : numbers) bits |= uint64_t{1} << number;
  return bits;
}

constexpr uint8_t kNone = kNoRegister;

// ax, bx, cx, dx, si, di, bp, sp, ip; the flags and six segment registers; r8 to r15.
constexpr uint8_t kX86_64Perf[] = {0,  3,     2,     1,     4,     5,     6,     7,
                                   16, kNone, kNone, kNone, kNone, kNone, kNone, kNone,
                                   8,  9,     10,    11,    12,    13,    14,    15};
constexpr uint8_t kX86_32Perf[] = {0, 3, 1, 2, 6, 7, 5, 4, 8};
// x0 to x30, sp, pc.
constexpr auto kArm64Perf = [] {
  std::array<uint8_t, kRegisterCount> numbers{};
  for (uint8_t i = 0; i < kRegisterCount; ++i) numbers[i] = i;
  return numbers;
}();

}  // namespace

const Architecture kX86_64 = {.machine = EM_X86_64,
                              .word_size = 8,
                              .program_counter = 16,
                              .stack_pointer = 7,
                              .frame_pointer = 6,
                              .link_register = kNoRegister,
                              .preserved_registers = Bits({3, 6, 12, 13, 14, 15}),
                              .address_mask = UINT64_MAX,
                              .perf_registers = kX86_64Perf};

const Architecture kX86_32 = {.machine = EM_386,
                              .word_size = 4,
                              .program_counter = 8,
                              .stack_pointer = 4,
                              .frame_pointer = 5,
                              .link_register = kNoRegister,
                              .preserved_registers = Bits({3, 5, 6, 7}),
                              .address_mask = UINT32_MAX,
                              .perf_registers = kX86_32Perf};

const Architecture kArm64 = {
    .machine = EM_AARCH64,
    .word_size = 8,
    .program_counter = 32,
    .stack_pointer = 31,
    .frame_pointer = 29,
    .link_register = 30,
    .preserved_registers = Bits({19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29}),
    .address_mask = (uint64_t{1} << 48) - 1,
    .perf_registers = kArm64Perf};

const Architecture& HostArchitecture() {
#if defined(__x86_64__)
  return kX86_64;
#elif defined(__aarch64__)
  return kArm64;
#else
#error "tracerd runs on x86-64 and arm64"
#endif
}

const Architecture* ArchitectureOf(uint16_t elf_machine) {
  for (const Architecture* architecture : {&kX86_64, &kX86_32, &kArm64}) {
    if (architecture->machine == elf_machine) return architecture;
  }
  return nullptr;
}

uint64_t UnwindRegisterMask() {
  const std::span<const uint8_t> numbers = HostArchitecture().perf_registers;
  uint64_t mask = 0;
  for (size_t bit = 0; bit < numbers.size(); ++bit) {
    if (numbers[bit] != kNoRegister) mask |= uint64_t{1} << bit;
  }
  return mask;
}

ThreadState ThreadState::FromPerf(uint64_t abi, uint64_t mask, const uint64_t* values) {
  return ThreadStateOn(HostArchitecture(), abi, mask, values);
}

ThreadState ThreadStateOn(const Architecture& machine, uint64_t abi, uint64_t mask,
                          const uint64_t* values) {
  ThreadState state;
  if (abi == PERF_SAMPLE_REGS_ABI_64) {
    state.architecture = &machine;
  } else if (abi == PERF_SAMPLE_REGS_ABI_32 && &machine == &kX86_64) {
    state.architecture = &kX86_32;
  } else {
    return state;
  }
  const std::span<const uint8_t> numbers = state.architecture->perf_registers;
  for (; mask != 0; mask &= mask - 1, ++values) {
    const size_t bit = std::countr_zero(mask);
    if (bit < numbers.size() && numbers[bit] != kNoRegister) {
      state.registers.Set(numbers[bit], *values);
    }
  }
  return state;
}

}  // namespace tracerd::inline binary
