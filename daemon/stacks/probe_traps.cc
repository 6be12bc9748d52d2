#include "daemon/stacks/probe_traps.h"

#include "daemon/stacks/stack_root.h"
#include "daemon/stacks/walk.h"
#include "lib/binary/bytes.h"

namespace tracerd::inline stacks {
namespace {

// On x86. The page's first slot holds the uretprobe trampoline.
constexpr uint64_t kSlotBytes = 128;
// An entry probe lies on a function's first instruction, or after its landing pad.
constexpr uint64_t kLandingPadBytes = 4;
constexpr uint64_t kMaxFirstFrameBytes = 1024;

// Tests a guess for the leaf's unwind rule. A wrong guess soon leads outside the code, so a walk
// that reaches the root confirms it.
bool WalksToItsEnd(StackSample& trial, const SymbolizerOptions& options, SiteSource& sites,
                   const UnwindRule& first_rule) {
  Walk walk(trial, options, first_rule);
  while (!walk.Advance(sites)) FetchQueued(trial, sites);
  SettleEnd(trial, sites);
  if (trial.frames.size() < 2) return false;
  return trial.end == v1::Stack::COMPLETE || trial.end == v1::Stack::TOO_DEEP ||
         trial.frames.back().file == nullptr || trial.frames.back().file->is_probe_page() ||
         (trial.end == v1::Stack::COPY_EXHAUSTED && trial.frames.size() > 2);
}

CodeAddress CalleeAt(CodeAddress caller, SiteSource& sites) {
  const Site* site = sites.Get(caller);
  return site != nullptr ? CalleeOf(caller, *site) : CodeAddress();
}

UnwindRule RuleAt(CodeAddress code, SiteSource& sites) {
  const Site* site = sites.Get(code);
  return site != nullptr ? code.file->record().sites.RuleOf(*site) : UnwindRule();
}

// The rules that may hold once a function's first instruction, of `size` bytes, has taken stack.
std::vector<UnwindRule> RulesAfterEntry(const StackSample& sample, uint64_t size,
                                        SiteSource& sites) {
  const Architecture& cpu = *sample.thread.architecture;
  std::vector<UnwindRule> rules;
  const auto add_for = [&](uint64_t return_address, std::optional<uint64_t> frame_bytes) {
    const CodeAddress callee = CalleeAt(FindIn(sample, return_address - 1), sites);
    if (callee.file == nullptr) return;
    for (const uint64_t run : {size, size + kLandingPadBytes}) {
      UnwindRule rule = RuleAt({callee.file, callee.offset + run}, sites);
      if (!frame_bytes || rule.frame_address == RuleValue::Of(cpu.stack_pointer,
                                                              static_cast<int32_t>(*frame_bytes))) {
        rules.push_back(std::move(rule));
      }
    }
  };
  if (cpu.link_register != kNoRegister) {
    add_for(sample.thread.registers.get(cpu.link_register) & cpu.address_mask, std::nullopt);
  } else if (cpu.word_size == 8) {
    for (uint64_t at = 0; at < std::min(kMaxFirstFrameBytes, sample.stack.size()); at += 8) {
      add_for(LoadAt<uint64_t>(sample.stack, at), at + 8);
    }
  }
  return rules;
}

// Nothing says which instruction the slot holds. Probes mostly lie on entries, returns and tail
// calls, where the function has no frame.
void RewalkFromSlot(StackSample& sample, const SymbolizerOptions& options, SiteSource& sites) {
  const bool is_x86 = sample.thread.architecture->link_register == kNoRegister;
  const uint64_t offset = sample.frames.front().offset;
  if (offset < (is_x86 ? kSlotBytes : 4)) return;
  const uint64_t run = is_x86 ? offset % kSlotBytes : 4;
  std::vector<UnwindRule> rules;
  if (run != 0) rules = RulesAfterEntry(sample, run, sites);
  rules.insert(is_x86 ? rules.end() : rules.begin(), RuleAtEntry(*sample.thread.architecture));
  StackSample trial = sample;
  for (const UnwindRule& rule : rules) {
    if (!WalksToItsEnd(trial, options, sites, rule)) continue;
    const CodeAddress callee = CalleeAt(trial.frames[1], sites);
    if (callee.file != nullptr && trial.frames.size() < kDeepestStack) {
      trial.frames.insert(trial.frames.begin() + 1, callee);
    }
    sample = std::move(trial);
    return;
  }
}

// x86's breakpoint takes one byte, and for a while the program counter is after it.
void RewalkFromBreakpoint(StackSample& sample, const SymbolizerOptions& options,
                          SiteSource& sites) {
  const CodeAddress leaf = sample.frames.front();
  const Site* site = sites.Get(leaf);
  if (site == nullptr || !site->traits.may_follow_trap) return;
  const SiteCache& cache = leaf.file->record().sites;
  const RuleValue frame_address = cache.RuleOf(*site).frame_address;

  const CodeAddress before{leaf.file, leaf.offset - 1};
  const UnwindRule rule = RuleAt(before, sites);
  const Architecture& cpu = *sample.thread.architecture;
  // At an entry and at a return, the frame address is that of RuleAtEntry.
  if (rule.frame_address != RuleAtEntry(cpu).frame_address) return;
  const bool same_frame = rule.frame_address == frame_address;
  if (same_frame && sites.FunctionOffsetAt(leaf) != 0) return;

  StackSample trial = sample;
  trial.thread.registers.Set(cpu.program_counter,
                             sample.thread.registers.get(cpu.program_counter) - 1);
  if (!WalksToItsEnd(trial, options, sites, rule)) return;
  if (same_frame) {
    // The sample could equally be a page fault on the entry of the next function.
    const uint64_t called = CalleeAt(trial.frames[1], sites).offset;
    if (called != before.offset - sites.FunctionOffsetAt(before)) return;
  }
  sample = std::move(trial);
}

}  // namespace

void RewalkIfInProbe(StackSample& sample, const SymbolizerOptions& options, SiteSource& sites) {
  const CodeFile* file = sample.frames.front().file;
  if (file == nullptr) return;
  if (file->is_probe_page()) {
    RewalkFromSlot(sample, options, sites);
  } else if (sample.in_kernel) {
    RewalkFromBreakpoint(sample, options, sites);
  }
}

}  // namespace tracerd::inline stacks
