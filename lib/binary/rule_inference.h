// Infers unwind rules for code without CFI, such as musl's, by following its instructions forward
// to a return, and from the function's entry.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <functional>
#include <vector>

#include "lib/binary/code_path.h"
#include "lib/binary/elf_file.h"

namespace tracerd::inline binary {

class RuleInference {
 public:
  // Returns the start of the function that holds an address, if symbols or unwind tables give it.
  using FindFunction = std::function<std::optional<uint64_t>(uint64_t address)>;

  RuleInference(const ElfFile& file, FindFunction find_function);

  // The rule for a frame that is about to run the instruction at `address`. This and RuleInCall
  // give kUnknown if the code gives no rule, or conflicting rules.
  UnwindRule RuleBefore(uint64_t address) { return Infer(address, /*in_call=*/false); }
  // For a frame whose call will return to `address`.
  UnwindRule RuleInCall(uint64_t address) { return Infer(address, /*in_call=*/true); }

  size_t memory_bytes() const;

 private:
  // Gets each instruction, and the path up to it. True ends the search.
  using Visit = absl::FunctionRef<bool(uint64_t address, const StackEffect&, const CodePath&)>;

  struct Finding {
    UnwindRule rule;
    // Copied from the CodePath that gave the rule.
    bool has_called = false;
    bool is_doubtful = false;
  };

  UnwindRule Infer(uint64_t address, bool in_call);
  Finding ByReturn(uint64_t address, bool in_call);
  Finding FromEntry(uint64_t entry, uint64_t address, bool in_call);
  void Search(uint64_t start, CodePath path, Visit visit);
  bool RunsIntoFunction(const CodePath& path, uint64_t address);
  // True only for a short function, all of whose paths end in a trap or a loop.
  bool NeverReturns(uint64_t function, int depth);
  const StackEffect& EffectAt(uint64_t address);
  // Probable function entries in the block around `address`, sorted: the addresses that nearby code
  // calls or takes.
  const std::vector<uint64_t>& LikelyEntries(uint64_t address);

  const ElfFile& file_;
  const Architecture* architecture_;
  FindFunction find_function_;
  absl::flat_hash_map<uint64_t, StackEffect> effects_;
  absl::flat_hash_map<std::pair<uint64_t, int>, bool> never_returns_;
  absl::flat_hash_map<uint64_t, std::vector<uint64_t>> entries_by_block_;
  size_t entry_count_ = 0;
};

}  // namespace tracerd::inline binary
