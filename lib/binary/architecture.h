// What unwinding needs to know about a CPU. Registers have their DWARF numbers throughout.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tracerd::inline binary {

inline constexpr uint8_t kRegisterCount = 33;
inline constexpr uint8_t kNoRegister = 0xff;
inline constexpr size_t kMaxInstructionBytes = 15;

inline uint64_t RegisterBit(uint8_t number) { return number < 64 ? uint64_t{1} << number : 0; }

class Registers {
 public:
  bool has(uint8_t number) const { return number < kRegisterCount && (known_ >> number & 1) != 0; }
  uint64_t get(uint8_t number) const { return values_[number]; }
  void Set(uint8_t number, uint64_t value) {
    values_[number] = value;
    known_ |= uint64_t{1} << number;
  }
  void Forget(uint8_t number) { known_ &= ~(uint64_t{1} << number); }
  void KeepOnly(uint64_t mask) { known_ &= mask; }

 private:
  std::array<uint64_t, kRegisterCount> values_{};
  uint64_t known_ = 0;
};

struct Architecture {
  // As in an ELF header.
  uint16_t machine;
  uint8_t word_size;
  uint8_t program_counter;
  uint8_t stack_pointer;
  uint8_t frame_pointer;
  // The register in which a call leaves its return address; kNoRegister if calls push it.
  uint8_t link_register;
  // A bit for each register that a call preserves.
  uint64_t preserved_registers;
  // Strips a pointer authentication code from a return address.
  uint64_t address_mask;
  // The register for each bit of perf's `sample_regs_user`.
  std::span<const uint8_t> perf_registers;
};

extern const Architecture kX86_64;
extern const Architecture kX86_32;
extern const Architecture kArm64;

const Architecture& HostArchitecture();
// Null for any other machine.
const Architecture* ArchitectureOf(uint16_t elf_machine);

// The `sample_regs_user` that unwinding wants on this host: every general register.
uint64_t UnwindRegisterMask();

// The user registers of one sample.
struct ThreadState {
  // Null if the sample had no user registers, or those of a CPU mode that is not supported.
  const Architecture* architecture = nullptr;
  Registers registers;

  // From a PERF_SAMPLE_REGS_USER: its ABI word, the event's mask, and a value for each bit of it.
  static ThreadState FromPerf(uint64_t abi, uint64_t mask, const uint64_t* values);
};

}  // namespace tracerd::inline binary
