#include "daemon/stacks/runtimes/jvm/stack_scan.h"

#include "daemon/stacks/walk.h"

namespace tracerd::inline stacks {
namespace {

using jvm::CodeFacts;
using Chain = std::vector<JavaFrame>;

// The caller of generated code is nearly always this close.
constexpr uint64_t kNearBytes = 512;
constexpr uint64_t kMaxArgumentBytes = 2048;
constexpr int kMaxReturnAddressesTried = 32;
// A chain that leaves the copy is believed if it is this long.
constexpr size_t kConvincingFrames = 4;

// Only the interpreter needs a frame pointer, and native code may have saved that anywhere.
JavaFrame FrameReturnedToFrom(JavaFrameWalker& walker, uint64_t slot, const CodeFacts& code) {
  JavaFrame frame{walker.ReturnAddressAt(slot), slot + 8, walker.Peek(slot - 8).value_or(0)};
  if (code.kind != CodeFacts::kInterpreter && code.kind != CodeFacts::kMethodEntry) return frame;
  for (frame.fp = frame.sp; frame.fp - frame.sp < kMaxArgumentBytes; frame.fp += 8) {
    if (walker.IsInterpreterFrame(frame.fp) && walker.Step(frame).result == UnwindStep::kMoved)
      break;
  }
  return frame;
}

// The frames up to where native code called Java. Empty if they do not lead there.
Chain Follow(JavaFrameWalker& walker, JavaFrame frame) {
  Chain chain;
  while (chain.size() < kDeepestStack) {
    const JavaStep step = walker.Step(frame);
    if (step.result == UnwindStep::kBadFrame) return {};
    if (step.result == UnwindStep::kCopyExhausted) break;
    chain.push_back(frame);
    if (walker.CodeAt(step.caller.pc) == nullptr) return chain;
    frame = step.caller;
  }
  return chain.size() >= kConvincingFrames ? chain : Chain();
}

void KeepCommonEnd(Chain& common, const Chain& other) {
  const auto same = [](const JavaFrame& a, const JavaFrame& b) {
    return a.pc == b.pc && a.sp == b.sp;
  };
  const auto end =
      std::mismatch(common.rbegin(), common.rend(), other.rbegin(), other.rend(), same);
  common.erase(common.begin(), end.first.base());
}

}  // namespace

bool CallsNativeCode(const CodeFacts& code) {
  return code.follows_call && !code.is_safepoint && code.kind != CodeFacts::kCallStub;
}

std::optional<JavaFrame> FindJavaFrameAbove(JavaFrameWalker& walker, uint64_t stack_pointer,
                                            JavaCut cut) {
  uint64_t end = cut == JavaCut::kInNativeCode ? UINT64_MAX : stack_pointer + kNearBytes;
  std::optional<Chain> common;
  int candidates = 0;
  for (uint64_t slot = stack_pointer & ~uint64_t{7}; slot < end && walker.Peek(slot); slot += 8) {
    const CodeFacts* code = walker.ReturnPointAt(walker.ReturnAddressAt(slot));
    if (code == nullptr || code->kind == CodeFacts::kCallStub) continue;
    if (cut == JavaCut::kInNativeCode && !CallsNativeCode(*code)) continue;
    if (++candidates > kMaxReturnAddressesTried) return std::nullopt;
    const Chain chain = Follow(walker, FrameReturnedToFrom(walker, slot, *code));
    if (chain.empty()) continue;
    // Just above a barrier is the frame that entered the virtual thread, which leaves no word
    // unset.
    if (cut == JavaCut::kAtReturnBarrier) return chain.front();
    end = std::min(end, chain.back().sp);
    KeepCommonEnd(common ? *common : common.emplace(chain), chain);
  }
  return common && !common->empty() ? std::optional(common->front()) : std::nullopt;
}

}  // namespace tracerd::inline stacks
