#include "lib/runtimes/jvm/code_flow.h"

#include <absl/container/flat_hash_set.h>

#include "lib/binary/code_path.h"

namespace tracerd::inline runtimes::jvm {
namespace {

using Move = StackEffect::Move;

constexpr size_t kMaxInstructionBytes = 15;
constexpr int kMaxMethodInstructions = 256;
constexpr int kMaxEpilogueInstructions = 8;
constexpr size_t kMaxStubInstructions = 512;
constexpr int64_t kMaxStackChange = 1 << 20;

StackEffect EffectOf(const Architecture& cpu, std::string_view code, uint64_t address) {
  return &cpu == &kArm64 ? StackEffectArm64(code, address) : StackEffectX86_64(code, address);
}

StackEffect EffectAt(TargetMemory& memory, const Architecture& cpu, uint64_t pc, uint64_t end) {
  std::array<char, kMaxInstructionBytes> bytes{};
  const size_t size = std::min<uint64_t>(end - pc, bytes.size());
  if (!memory.Read(pc, {bytes.data(), size})) return {};
  return EffectOf(cpu, {bytes.data(), size}, pc);
}

// What the instructions so far have done, relative to the stack pointer before them.
class StackChange {
 public:
  explicit StackChange(const Architecture& cpu) : cpu_(&cpu) {}

  // False, with nothing changed, if the stack pointer gets an unrelated value.
  bool Run(const StackEffect& effect) {
    const uint8_t sp = cpu_->stack_pointer;
    const auto loses_track = [sp](const Move& move) {
      return move.number == sp && move.kind != Move::kStore &&
             (move.kind == Move::kLoad || move.base != sp);
    };
    if ((effect.overwritten >> sp & 1) != 0 || std::ranges::any_of(effect.moves, loses_track)) {
      return false;
    }
    for (const Move& move : effect.moves) {
      if (move.base != sp) continue;
      if (move.kind == Move::kSet && move.number == sp) moved_ += move.offset;
      if (move.kind == Move::kSet || move.number != cpu_->frame_pointer) continue;
      if (move.kind == Move::kLoad) last_load_ = moved_ + move.offset;
      if (move.kind == Move::kStore && !first_store_) first_store_ = moved_ + move.offset;
    }
    return true;
  }

  // If the frame now has this size. Its last two words are the caller's frame pointer and the
  // return address.
  WayBack WithFrameOf(int64_t bytes) const { return WayBackTo(moved_ + bytes, true); }

  WayBack AtReturn() const {
    const int64_t top = moved_ + (cpu_->link_register == kNoRegister ? 8 : 0);
    return WayBackTo(top, last_load_ == top - 16);
  }

 private:
  WayBack WayBackTo(int64_t top, bool uses_record) const {
    const auto offset = static_cast<int32_t>(std::clamp(top, -kMaxStackChange, kMaxStackChange));
    const uint8_t sp = cpu_->stack_pointer;
    const bool is_saved = uses_record && first_store_ != top - 16;
    return {.stack_pointer = RuleValue::Of(sp, offset),
            .return_address = is_saved || cpu_->link_register == kNoRegister
                                  ? RuleValue::At(sp, offset - 8)
                                  : RuleValue::Of(cpu_->link_register, 0),
            .frame_pointer =
                is_saved ? RuleValue::At(sp, offset - 16) : RuleValue::Of(cpu_->frame_pointer, 0)};
  }

  const Architecture* cpu_;
  int64_t moved_ = 0;
  // Where the frame pointer is saved and restored.
  std::optional<int64_t> first_store_;
  std::optional<int64_t> last_load_;
};

std::optional<WayBack> WayBackOf(CodePath path, const Architecture& cpu) {
  path.Run(EffectOf(cpu, &cpu == &kArm64 ? "\xc0\x03\x5f\xd6" : "\xc3", 0));  // ret
  const UnwindRule rule = path.RuleAtStart();
  if (rule.kind != UnwindRule::kCall || rule.return_address.addend != 0) return std::nullopt;
  WayBack way{rule.frame_address, rule.return_address, RuleValue::Of(cpu.frame_pointer, 0)};
  for (const SavedRegister& saved : rule.saved) {
    if (saved.number == cpu.frame_pointer) way.frame_pointer = saved.value;
  }
  if (way.frame_pointer.base == RuleValue::kFrameAddress) {
    way.frame_pointer.base = rule.frame_address.base;
    way.frame_pointer.offset += rule.frame_address.offset;
  }
  return way;
}

// The first on the way from a loop's `start` to the branch at its `end`.
std::optional<uint64_t> SafepointInLoop(TargetMemory& memory, const Architecture& cpu,
                                        uint64_t start, uint64_t end,
                                        absl::FunctionRef<bool(uint64_t)> is_safepoint) {
  uint64_t pc = start;
  for (int count = 0; count < kMaxMethodInstructions && pc >= start && pc < end; ++count) {
    // A call is recorded at its return address, so one before the loop is recorded at its start.
    if (is_safepoint(pc) && (pc != start || !FollowsCall(memory, cpu, pc))) return pc;
    const StackEffect effect = EffectAt(memory, cpu, pc, end);
    if (effect.flow == StackEffect::kReturns || effect.flow == StackEffect::kStops ||
        effect.flow == StackEffect::kJumpsIndirectly) {
      break;
    }
    pc = effect.flow == StackEffect::kJumps ? effect.target : pc + effect.size;
  }
  return std::nullopt;
}

}  // namespace

bool FollowsCall(TargetMemory& memory, const Architecture& cpu, uint64_t pc) {
  const std::optional<std::string> code = memory.Bytes(pc - 8, 8, 8);
  return code && (&cpu == &kArm64 ? FinalCallArm64(*code) : FinalCallX86(*code));
}

// The frame has its full size at a safepoint, and none at a return or a jump to other code. The
// compilers lay out the likely path in a line, so branches are not taken, except to go round a
// loop. What follows a loop may belong to another inlined method.
MethodFlow FollowMethod(TargetMemory& memory, const Architecture& cpu, const Blob& blob,
                        uint64_t code_end, uint64_t pc,
                        absl::FunctionRef<bool(uint64_t)> is_safepoint) {
  StackChange change(cpu);
  MethodFlow flow;
  for (int count = 0; count < kMaxMethodInstructions; ++count) {
    if (pc < blob.code || pc >= code_end) return {change.AtReturn(), flow.safepoint};
    if (!flow.safepoint && pc >= blob.frame_complete && is_safepoint(pc)) {
      flow = {change.WithFrameOf(blob.frame_bytes), pc};
    }
    // Under -XX:+DebugNonSafepoints, an epilogue's instructions are recorded too.
    if (flow.safepoint && count >= kMaxEpilogueInstructions) break;
    const StackEffect effect = EffectAt(memory, cpu, pc, blob.end);
    if (effect.flow == StackEffect::kReturns) return {change.AtReturn(), flow.safepoint};
    if (effect.flow == StackEffect::kStops || effect.flow == StackEffect::kJumpsIndirectly ||
        (flow.safepoint && effect.flow == StackEffect::kCalls) || !change.Run(effect)) {
      break;
    }
    if (!flow.safepoint && effect.flow == StackEffect::kMayJump &&
        effect.target >= blob.frame_complete) {
      if (const auto found = SafepointInLoop(memory, cpu, effect.target, pc, is_safepoint)) {
        return {change.WithFrameOf(blob.frame_bytes), found};
      }
    }
    pc = effect.flow == StackEffect::kJumps ? effect.target : pc + effect.size;
  }
  return flow.safepoint ? flow : MethodFlow{change.WithFrameOf(blob.frame_bytes), std::nullopt};
}

std::optional<WayBack> FollowStub(TargetMemory& memory, const Architecture& cpu, const Blob& blob,
                                  uint64_t pc) {
  std::vector<std::pair<uint64_t, CodePath>> waiting = {{pc, CodePath(cpu)}};
  absl::flat_hash_set<uint64_t> seen;
  while (!waiting.empty() && seen.size() < kMaxStubInstructions) {
    auto [address, path] = std::move(waiting.back());
    waiting.pop_back();
    while (blob.Holds(address) && seen.size() < kMaxStubInstructions &&
           seen.insert(address).second) {
      const StackEffect effect = EffectAt(memory, cpu, address, blob.end);
      if (effect.flow == StackEffect::kReturns) return WayBackOf(path, cpu);
      if (effect.flow == StackEffect::kStops || effect.flow == StackEffect::kJumpsIndirectly) break;
      path.Run(effect);
      if (effect.flow == StackEffect::kMayJump) waiting.emplace_back(effect.target, path);
      address = effect.flow == StackEffect::kJumps ? effect.target : address + effect.size;
    }
  }
  return std::nullopt;
}

}  // namespace tracerd::inline runtimes::jvm
