// The functions that some names stand for, and the places to probe them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/source/source.h"
#include "daemon/stacks/user_binary.h"
#include "lib/binary/control_flow.h"
#include "lib/spec/function_name.h"

namespace tracerd::inline probes {

// The stage of a loss: hits that were missed because a process did not have its breakpoints.
inline constexpr std::string_view kProbesStage = "probes";

// An argument or a result, as far as it fits a register.
struct RegisterType {
  std::string name;
  uint32_t size = 8;
  bool is_signed = true;

  bool operator==(const RegisterType&) const = default;
  // Drops what the register holds beyond the value.
  uint64_t Narrow(uint64_t raw) const;
};

struct PlannedFunction {
  // Where its arguments and its result are. Go's assembly functions have them on the stack.
  enum Convention : uint8_t { kC, kGo, kGoAssembly };

  std::string name;
  // A glob's match is skipped if it cannot be probed. Any other is worth an error.
  bool from_glob = false;
  // A kernel address, or an offset in plan.files[file].
  uint64_t address = 0;
  size_t file = 0;
  // Empty where they are not known.
  std::vector<RegisterType> parameters;
  RegisterType result;

  std::string module;
  // The kernel has another function of the same name.
  bool ambiguous = false;

  // The rest is for user functions.
  bool hands_over = false;
  Convention convention = kC;
  // Indexes in plan.sites. Functions that tail-call the same code share its sites.
  std::vector<size_t> sites;
};

// One probed instruction, with all that a hit means.
struct PlannedSite {
  // As the roles of lib/binary/probe_points.h. Where roles meet at one site, the last one holds.
  enum Exit : uint8_t { kNoExit, kJumpAway, kCalleeReturn, kReturn };

  size_t file = 0;
  uint64_t address = 0;
  // The function whose entry it is.
  std::optional<uint32_t> enters;
  Exit exit = kNoExit;
  bool restarts = false;
  // For an exit or a restart.
  uint32_t taken_when = kAlways;
  bool on_goroutine = false;
  bool emulated = false;
};

struct CallPlan {
  // Records that a function cannot be probed, for Prune.
  void Refuse(size_t function, std::string reason);
  // Removes the refused functions. Fails if one was named outright, or if none is left.
  Status Prune();
  // Each as "NAME (why)".
  std::vector<std::string> SkippedWithReasons() const;
  // Fails if a function's arguments and result are not in registers.
  Status CheckValuesAreInRegisters() const;

  std::vector<PlannedFunction> functions;
  std::vector<SkippedFunction> skipped;
  std::vector<UserBinary> files;
  // Only for user functions.
  std::vector<PlannedSite> sites;
  std::vector<std::string> ending_at_jumps;

 private:
  std::vector<std::pair<size_t, std::string>> refused_;
};

Status CheckFunctionCount(size_t count, size_t max_count, const FunctionName& last_name);

// How the end of a call in user code is seen.
enum class Returns {
  kUnseen,
  // By a probe on each instruction that leaves the function. The program cannot tell.
  kByInstructions,
  // By the kernel's return probe, which replaces the return address on the stack.
  kByUretprobe,
};

// The one planner for probes on user functions. `symbolizer` must outlive the plan.
StatusOr<CallPlan> PlanUserFunctions(const SourceContext& context, Symbolizer& symbolizer,
                                     std::span<const FunctionName> names, Returns returns,
                                     size_t max_functions);

}  // namespace tracerd::inline probes
