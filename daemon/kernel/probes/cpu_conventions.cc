#include "daemon/kernel/probes/cpu_conventions.h"

#include <elf.h>

#include "lib/binary/architecture.h"

namespace tracerd::inline probes {
namespace {

constexpr CpuConventions kX86_64Conventions{
    .arguments = {"di", "si", "dx", "cx", "r8", "r9"},
    .go_arguments = {"ax", "bx", "cx", "di", "si", "r8", "r9", "r10", "r11"},
    .result = "ax",
    .flags = "flags",
    .goroutine = "r14",
    .return_pop = 8,
    // Past the breakpoint, which may come after an endbr64.
    .kprobe_skews = {0, 1, 5},
    .pack_flags = [](uint64_t flags) -> uint32_t {
      return (flags & 1) | (flags >> 1 & 2) | (flags >> 4 & 12) | (flags >> 7 & 16);
    }};

constexpr CpuConventions kArm64Conventions{
    .arguments = {"x0", "x1", "x2", "x3", "x4", "x5"},
    .go_arguments = {"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8"},
    .result = "x0",
    .flags = "pstate",
    .goroutine = "x28",
    .return_pop = 0,
    .kprobe_skews = {0, 4, 8},
    .pack_flags = [](uint64_t flags) -> uint32_t { return flags >> 28 & 15; }};

}  // namespace

const CpuConventions& HostConventions() {
  return HostArchitecture().machine == EM_AARCH64 ? kArm64Conventions : kX86_64Conventions;
}

}  // namespace tracerd::inline probes
