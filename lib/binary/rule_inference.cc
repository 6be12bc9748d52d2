#include "lib/binary/rule_inference.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <deque>

#include "lib/base/units.h"

namespace tracerd::inline binary {
namespace {

constexpr size_t kMaxInstructionsSearched = 4096;
constexpr size_t kMaxEffectsKept = 32768;
constexpr size_t kMaxEntriesTried = 4;
constexpr size_t kMaxCalleeInstructions = 64;
constexpr int kMaxCalleeDepth = 2;
constexpr uint64_t kMaxBytesFromEntry = 64 * kKiB;
// References are looked for this far around, so that the cost does not grow with the file.
constexpr uint64_t kBlockBytes = 512 * kKiB;

bool IsKnown(const UnwindRule& rule) { return rule.kind != UnwindRule::kUnknown; }

bool AreComparable(const UnwindRule& one, const UnwindRule& other) {
  return one.kind != other.kind || one.frame_address.base == other.frame_address.base;
}

bool Agree(const UnwindRule& one, const UnwindRule& other) {
  return one.kind == other.kind && one.frame_address == other.frame_address;
}

bool Leaves(const StackEffect& effect) {
  return effect.flow == StackEffect::kReturns || effect.flow == StackEffect::kJumpsIndirectly;
}

}  // namespace

RuleInference::RuleInference(const ElfFile& file, FindFunction find_function)
    : file_(file),
      architecture_(ArchitectureOf(file.machine())),
      find_function_(std::move(find_function)) {}

UnwindRule RuleInference::Infer(uint64_t address, bool in_call) {
  if (architecture_ != &kX86_64 && architecture_ != &kArm64) return {};
  if (effects_.size() > kMaxEffectsKept) {
    effects_.clear();
    never_returns_.clear();
  }
  const Finding by_return = ByReturn(address, in_call);
  if (IsKnown(by_return.rule) && !by_return.has_called) return by_return.rule;

  const uint64_t inside = address - in_call;
  const std::optional<uint64_t> start = find_function_(inside);
  std::vector<uint64_t> entries;
  if (start) {
    entries.push_back(*start);
  } else {
    const std::vector<uint64_t>& likely = LikelyEntries(inside);
    for (auto entry = std::ranges::upper_bound(likely, inside);
         entry != likely.begin() && entries.size() < kMaxEntriesTried;) {
      entries.push_back(*--entry);
    }
  }
  const bool trusts_return = IsKnown(by_return.rule) && !by_return.is_doubtful;
  bool contradicted = false;
  for (const uint64_t entry : entries) {
    const Finding from_entry = FromEntry(entry, address, in_call);
    if (!IsKnown(from_entry.rule)) continue;
    const bool trusts_entry = start || !from_entry.is_doubtful;
    if (IsKnown(by_return.rule) && Agree(by_return.rule, from_entry.rule)) return from_entry.rule;
    if (!trusts_entry) continue;
    if (!trusts_return || !AreComparable(by_return.rule, from_entry.rule)) return from_entry.rule;
    contradicted = true;
  }
  return trusts_return && !contradicted ? by_return.rule : UnwindRule();
}

RuleInference::Finding RuleInference::ByReturn(uint64_t address, bool in_call) {
  CodePath start(*architecture_);
  if (in_call) start.Run({.flow = StackEffect::kCalls});
  Finding finding;
  Search(address, start, [&](uint64_t /*at*/, const StackEffect& effect, const CodePath& path) {
    const bool calls_tail = effect.flow == StackEffect::kJumpsIndirectly && path.is_in_epilogue();
    if (effect.flow != StackEffect::kReturns && !calls_tail) return false;
    CodePath returned = path;
    returned.Run(effect);
    finding = {returned.RuleAtStart(), path.has_called(), path.is_doubtful()};
    return true;
  });
  return finding;
}

RuleInference::Finding RuleInference::FromEntry(uint64_t entry, uint64_t address, bool in_call) {
  Finding finding;
  if (address - entry > kMaxBytesFromEntry) return finding;
  const auto visit = [&](uint64_t at, const StackEffect& effect, const CodePath& path) {
    const bool makes_the_call = effect.flow == StackEffect::kCalls && at + effect.size == address;
    if (in_call ? !makes_the_call : at != address) return false;
    CodePath end = path;
    if (in_call) end.Run(effect);
    finding = {end.RuleAtEnd(), end.has_called(), end.is_doubtful()};
    return true;
  };
  Search(entry, CodePath(*architecture_), visit);
  return finding;
}

// Any call may be one that never returns, so the paths with the fewest calls go first.
void RuleInference::Search(uint64_t start, CodePath path, Visit visit) {
  if (RunsIntoFunction(path, start)) return;
  std::deque<std::pair<uint64_t, CodePath>> waiting;
  waiting.emplace_back(start, path);
  absl::flat_hash_set<uint64_t> seen;
  while (!waiting.empty()) {
    uint64_t address = waiting.front().first;
    path = std::move(waiting.front().second);
    waiting.pop_front();
    while (seen.insert(address).second) {
      const StackEffect effect = EffectAt(address);
      if (seen.size() > kMaxInstructionsSearched || visit(address, effect, path)) return;
      if (Leaves(effect) || effect.flow == StackEffect::kStops) break;
      if (effect.flow == StackEffect::kCalls && NeverReturns(effect.target, 0)) break;
      path.Run(effect);
      if (effect.flow == StackEffect::kMayJump) waiting.emplace_front(effect.target, path);
      address = effect.flow == StackEffect::kJumps ? effect.target : address + effect.size;
      if (effect.flow == StackEffect::kPads && find_function_(address) == address) break;
      if (RunsIntoFunction(path, address)) break;
      if (effect.flow == StackEffect::kCalls) {
        waiting.emplace_back(address, path);
        break;
      }
    }
  }
}

bool RuleInference::RunsIntoFunction(const CodePath& path, uint64_t address) {
  if (!path.just_called()) return false;
  const std::optional<uint64_t> start = find_function_(address);
  return start ? *start == address : std::ranges::binary_search(LikelyEntries(address), address);
}

bool RuleInference::NeverReturns(uint64_t function, int depth) {
  if (function == 0 || depth > kMaxCalleeDepth) return false;
  const auto [known, is_new] = never_returns_.try_emplace({function, depth}, false);
  if (!is_new) return known->second;
  absl::flat_hash_set<uint64_t> seen;
  for (std::vector<uint64_t> waiting = {function}; !waiting.empty();) {
    const uint64_t address = waiting.back();
    waiting.pop_back();
    if (!seen.insert(address).second) continue;
    const StackEffect effect = EffectAt(address);
    if (Leaves(effect) || effect.size == 0 || seen.size() > kMaxCalleeInstructions) return false;
    const bool jumps = effect.flow == StackEffect::kJumps;
    if (jumps || effect.flow == StackEffect::kMayJump) waiting.push_back(effect.target);
    const bool ends =
        effect.flow == StackEffect::kStops ||
        (effect.flow == StackEffect::kCalls && NeverReturns(effect.target, depth + 1));
    if (!jumps && !ends) waiting.push_back(address + effect.size);
  }
  return never_returns_[{function, depth}] = true;
}

const StackEffect& RuleInference::EffectAt(uint64_t address) {
  const auto [known, is_new] = effects_.try_emplace(address);
  if (is_new) {
    const std::string_view code = file_.BytesAt(address, kMaxInstructionBytes);
    known->second = architecture_ == &kArm64 ? StackEffectArm64(code, address)
                                             : StackEffectX86_64(code, address);
  }
  return known->second;
}

const std::vector<uint64_t>& RuleInference::LikelyEntries(uint64_t address) {
  const uint64_t block = address - address % kBlockBytes;
  const auto [known, is_new] = entries_by_block_.try_emplace(block);
  std::vector<uint64_t>& entries = known->second;
  if (!is_new) return entries;
  for (const LoadSegment& segment : file_.layout().segments) {
    if (address - segment.address >= segment.size) continue;
    const uint64_t start = std::max(segment.address, block - std::min(block, kBlockBytes));
    const std::string_view code = file_.BytesAt(start, 3 * kBlockBytes);
    entries =
        architecture_ == &kArm64 ? ReferencesArm64(code, start) : ReferencesX86_64(code, start);
    std::erase_if(entries, [&](uint64_t entry) { return entry - start >= code.size(); });
    break;
  }
  std::ranges::sort(entries);
  entries.erase(std::ranges::unique(entries).begin(), entries.end());
  entries.shrink_to_fit();
  entry_count_ += entries.size();
  return entries;
}

size_t RuleInference::memory_bytes() const {
  return effects_.capacity() * (sizeof(uint64_t) + sizeof(StackEffect)) +
         entry_count_ * sizeof(uint64_t);
}

}  // namespace tracerd::inline binary
