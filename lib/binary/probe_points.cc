#include "lib/binary/probe_points.h"

#include <elf.h>

#include <algorithm>
#include <deque>

namespace tracerd::inline binary {
namespace {

// Bounds how many tail-called functions get probes, since their returns trap for every caller.
constexpr size_t kMaxRegions = 12;
constexpr uint64_t kMaxFunctionBytes = 4 << 20;

struct Region {
  uint64_t begin = 0;
  uint64_t end = 0;
  // The function itself or its cold part, and not one that it tail-calls.
  bool own = false;
  std::vector<FlowInstruction> instructions;

  bool Covers(uint64_t address) const { return address >= begin && address < end; }
  bool HasBoundary(uint64_t address) const {
    return std::ranges::binary_search(instructions, address, {}, &FlowInstruction::address);
  }
  // Detects data among the code, which can decode as anything but would rarely pass both tests.
  bool IsSound() const {
    return !instructions.empty() && instructions.back().address + instructions.back().size == end &&
           std::ranges::all_of(instructions, [&](const FlowInstruction& instruction) {
             // glibc jumps over a lock prefix while it has only one thread.
             return instruction.flow != FlowInstruction::kJumps || !Covers(instruction.target) ||
                    HasBoundary(instruction.target) ||
                    instruction.target == instruction.address + instruction.size + 1;
           });
  }
  bool IsJumpedTo(uint64_t address) const {
    return std::ranges::any_of(instructions, [&](const FlowInstruction& instruction) {
      return instruction.flow == FlowInstruction::kJumps && instruction.target == address;
    });
  }
};

class Search {
 public:
  Search(const CodeView& code, const FunctionInfo& function, bool with_exits)
      : code_(code), function_(function), with_exits_(with_exits) {}

  StatusOr<ProbePoints> Run() {
    regions_.push_back(Decode(function_));
    RETURN_IF_ERROR(AddEntry(regions_.front()));
    if (!regions_.front().IsSound()) {
      if (!with_exits_) return result_;
      return Unsupported("its code does not decode from end to end, so its returns are not known");
    }
    // Follow the cold part explicitly, since only a switch's jump table may lead to it.
    if (const auto cold = code_.address_of(function_.raw_name + ".cold")) Follow(*cold);
    for (size_t i = 0; i < regions_.size(); ++i) {
      for (const FlowInstruction& instruction : regions_[i].instructions) {
        RETURN_IF_ERROR(Visit(instruction, regions_[i].own));
      }
    }
    return result_;
  }

 private:
  Region Decode(const FunctionInfo& function) const {
    const std::string_view bytes =
        code_.bytes_at(function.address, std::min(function.size, kMaxFunctionBytes));
    return {.begin = function.address,
            .end = function.address + function.size,
            .own = function.address == function_.address ||
                   function.raw_name.starts_with(function_.raw_name + ".cold"),
            .instructions = code_.machine == EM_X86_64 ? DecodeFlowX86_64(bytes, function.address)
                                                       : DecodeFlowArm64(bytes, function.address)};
  }

  Status AddEntry(const Region& region) {
    const std::vector<FlowInstruction>& instructions = region.instructions;
    if (instructions.empty()) return Unsupported("its first instruction does not decode");
    size_t first = 0;
    while (first + 1 < instructions.size() && instructions[first].inert &&
           (instructions[first].is_landing_pad || !instructions[first].probeable) &&
           !region.IsJumpedTo(instructions[first + 1].address)) {
      ++first;
    }
    return Add(instructions[first], ProbePoint::kEntry, kAlways);
  }

  // True if the code at `address` is, or now becomes, a region of the search.
  bool Follow(uint64_t address) {
    for (const Region& region : regions_) {
      if (region.Covers(address)) return true;
    }
    const std::optional<FunctionInfo> callee = code_.function_at(address);
    if (!callee || callee->name.ends_with("@plt") || regions_.size() == kMaxRegions) return false;
    Region region = Decode(*callee);
    if (!region.IsSound() || !region.HasBoundary(address)) return false;
    if (!region.own && !with_exits_) return false;
    result_.hands_over |= !region.own;
    regions_.push_back(std::move(region));
    return true;
  }

  Status Visit(const FlowInstruction& instruction, bool own) {
    switch (instruction.flow) {
      case FlowInstruction::kReturns:
        if (!with_exits_) break;
        return Add(instruction, own ? ProbePoint::kReturn : ProbePoint::kCalleeReturn, kAlways);
      case FlowInstruction::kJumps:
        if (own && instruction.target == function_.address) {
          return Add(instruction, ProbePoint::kRestart, instruction.taken_when);
        }
        if (Follow(instruction.target)) break;
        [[fallthrough]];
      case FlowInstruction::kJumpsIndirectly:
        if (!with_exits_ || !CanProbe(instruction, instruction.taken_when)) break;
        result_.ends_at_jump = true;
        return Add(instruction, ProbePoint::kJumpAway, instruction.taken_when);
      case FlowInstruction::kContinues:
      case FlowInstruction::kSwitches:
        break;
    }
    return OkStatus();
  }

  static bool CanProbe(const FlowInstruction& instruction, uint32_t taken_when) {
    return instruction.probeable && taken_when != kUnknownCondition;
  }

  Status Add(const FlowInstruction& instruction, ProbePoint::Role role, uint32_t taken_when) {
    if (!CanProbe(instruction, taken_when)) {
      return Unsupported("the instruction at offset {:#x} cannot take a probe",
                         instruction.address - function_.address);
    }
    result_.points.push_back({instruction.address, role, taken_when, instruction.emulated});
    return OkStatus();
  }

  const CodeView& code_;
  const FunctionInfo& function_;
  const bool with_exits_;
  // A deque, since it grows while its instructions are visited.
  std::deque<Region> regions_;
  ProbePoints result_;
};

}  // namespace

StatusOr<ProbePoints> FindProbePoints(const CodeView& code, const FunctionInfo& function,
                                      bool with_exits) {
  if (code.machine != EM_X86_64 && code.machine != EM_AARCH64) {
    return Unsupported("only x86-64 and arm64 code can be probed");
  }
  if (function.is_resolver) {
    return Unsupported(
        "it is an IFUNC, which only picks an implementation when the file is loaded; name the "
        "implementations instead, which needs the file's debug symbols");
  }
  if (function.size == 0) return Unsupported("its symbol has no size");
  return Search(code, function, with_exits).Run();
}

}  // namespace tracerd::inline binary
