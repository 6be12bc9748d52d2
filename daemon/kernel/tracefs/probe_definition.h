// A kprobe or uprobe event in tracefs, built from typed parts. It carries its daemon's name, so
// that a sweep can remove it after a crash. Nothing here checks a caller's scope or quota.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/kernel/tracefs/tracepoints.h"

namespace tracerd::inline tracefs {

// A field of the event, and how the kernel fetches it.
struct ProbeFetch {
  enum Base {
    // The function's integer argument `number`, from 1. Only at its entry.
    kArgument,
    kReturnValue,
    // The stack pointer.
    kStack,
    // The address that the function will return to. Only at its entry.
    kReturnAddress,
    // `register_name`, as struct pt_regs has it: "di", "x0".
    kRegister,
    kConstant,
    // For a uprobe, the memory that is mapped from offset `number` of the probed file.
    kFileMemory,
  };
  std::string name;
  Base base = kArgument;
  int64_t number = 0;
  std::string register_name;
  // A chain of dereferences: add each offset in turn, and load from there. The last load is of
  // `type`.
  std::vector<int64_t> loads;
  // u8 to u64, s8 to s64, x8 to x64, "symbol"; or "string" or "ustring", which need a load.
  std::string type = "x64";
  // If not 0, an array of this many numbers, which needs a load.
  uint32_t elements = 0;
};

struct ProbeSite {
  // In the kernel: a symbol and perhaps its module, or an address where the name is ambiguous.
  // Two addresses can share a definition only if their fetches differ, such as by a constant.
  std::string symbol;
  std::string module;
  uint64_t address = 0;
  // In a user's file, which need be open only during Define. The offset must be an instruction's.
  int file = -1;
  uint64_t file_offset = 0;
  // The file offset of a USDT semaphore, which the kernel increments.
  uint64_t semaphore_offset = 0;
  // The same names and types at every site of one definition.
  std::vector<ProbeFetch> fetches;
};

class ProbeDefinition {
 public:
  enum When { kOnHit, kOnReturn };

  // Defines one event that fires at all of `sites`, which are all in the kernel or all in files.
  // Its field __probe_ip (on return, __probe_func) tells the sites apart. If `site_errors` is
  // given, it gets a status for each site, refused sites are left out, and Define fails only if all
  // are refused.
  static StatusOr<ProbeDefinition> Define(const std::vector<ProbeSite>& sites, When when = kOnHit,
                                          std::vector<Status>* site_errors = nullptr);

  ProbeDefinition(ProbeDefinition&& other) noexcept;
  ProbeDefinition& operator=(ProbeDefinition&& other) noexcept;
  // The kernel keeps a probe that is in use: destroy its instance or perf events first.
  ~ProbeDefinition();

  // To enable in an instance; format().id is its `config` for perf.
  const Tracepoint& tracepoint() const { return tracepoint_; }
  const EventFormat& format() const { return format_; }
  bool in_kernel() const { return in_kernel_; }

 private:
  ProbeDefinition(Tracepoint tracepoint, bool in_kernel);

  Tracepoint tracepoint_;
  EventFormat format_;
  bool in_kernel_ = false;
};

// The hits that the kernel could not record for these probes, from kprobe_profile: a kretprobe
// that ran out of slots, or a kprobe that was hit inside another.
uint64_t CountMissedHits(const std::vector<const ProbeDefinition*>& probes);

Status RemoveProbe(const Tracepoint& event, bool in_kernel);

// The line that defines one of an event's `sites`, for kprobe_events or uprobe_events.
StatusOr<std::string> ProbeCommand(const Tracepoint& event, const ProbeSite& site,
                                   ProbeDefinition::When when, size_t sites = 1);

}  // namespace tracerd::inline tracefs
