// The unwinding of one sample's copy of its stack.
#pragma once

#include <optional>

#include "daemon/stacks/site_source.h"
#include "lib/binary/unwinder.h"

namespace tracerd::inline stacks {

inline constexpr size_t kDeepestStack = 1024;

// Finds the code at `address`. If no file is mapped there, the result's offset is the address.
CodeAddress FindIn(const StackSample& sample, uint64_t address);
// The start of the function called by the instruction at `caller`. Its file is null if unknown.
CodeAddress CalleeOf(CodeAddress caller, const Site& site);
// Fetches what a walk of this sample is waiting for.
void FetchQueued(const StackSample& sample, SiteSource& sites);

class Walk {
 public:
  // `first_rule` overrides the unwind rule of the leaf frame, and counts as inferred.
  Walk(StackSample& sample, const SymbolizerOptions& options,
       std::optional<UnwindRule> first_rule = std::nullopt);

  // Unwinds as far as the cached sites allow. Returns false after queueing a missing address or a
  // runtime's question: call FetchQueued, then this again. Returns true once the sample's frames,
  // end and method are set.
  bool Advance(SiteSource& sites);
  const StackSample& sample() const { return *sample_; }

 private:
  bool AdvanceToCut(SiteSource& sites);
  bool ResumeAboveCut();
  void AddFrame(CodeAddress code);
  CodeAddress Locate() const;
  UnwindStep Step(const CodeFile* file, const Site* site);
  UnwindStep StepBy(const UnwindRule& rule, bool is_inferred);
  bool MayBeCaller(const CodeFile* file, const Site* site) const;
  CodeAddress PassReturnProbe();
  bool FinishOnOtherStack(SiteSource& sites, std::optional<uint64_t> record);
  bool Finish(v1::Stack::End end);

  StackSample* sample_;
  const SymbolizerOptions* options_;
  Unwinder unwinder_;
  std::optional<UnwindRule> first_rule_;
  // The stack pointer of the last frame that lay on the copied stack.
  uint64_t last_stack_pointer_;
  // Set once the walk has skipped a part of the stack.
  std::optional<v1::Stack::End> first_cut_;
  // Where in the copy it last resumed. That may lie below a frame that a bad step has led to.
  uint64_t skipped_bytes_ = 0;
  bool passed_signal_ = false;
  bool last_step_was_inferred_ = false;
  bool used_inference_ = false;
  bool used_cfi_ = false;
  bool used_frame_pointer_ = false;
};

}  // namespace tracerd::inline stacks
