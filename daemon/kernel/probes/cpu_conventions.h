// How the host's CPU passes arguments and return addresses, by the names in its struct pt_regs.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "bpf/call_timing.h"

namespace tracerd::inline probes {

struct CpuConventions {
  std::array<std::string_view, CALL_ARGUMENTS> arguments;
  // Go's own convention has more, and returns results in the same ones.
  std::array<std::string_view, 9> go_arguments;
  std::string_view result;
  std::string_view flags;
  // It points to the running goroutine's descriptor.
  std::string_view goroutine;
  // How much higher the stack pointer is in a return probe than at the entry.
  int return_pop;
  // How far past a probed function's address a kprobe's instruction pointer can be.
  std::array<int, 3> kprobe_skews;
  // To the five bits that index a condition of lib/binary/control_flow.h.
  uint32_t (*pack_flags)(uint64_t flags);
};

const CpuConventions& HostConventions();

}  // namespace tracerd::inline probes
