#include "daemon/stacks/stack_walker.h"

#include "daemon/stacks/probe_traps.h"
#include "daemon/stacks/runtimes/runtime.h"
#include "daemon/stacks/stack_root.h"

namespace tracerd::inline stacks {
namespace {

// The kernel follows frame pointers blindly, so its chain is trusted only while it points into
// code.
void TakeChain(StackSample& sample, SiteSource& sites) {
  for (const uint64_t address : sample.user_chain) {
    const bool is_leaf = sample.frames.empty();
    const CodeAddress code = FindIn(sample, is_leaf ? address : address - 1);
    if ((code.file == nullptr && !is_leaf) || sample.frames.size() == kDeepestStack) break;
    sample.frames.push_back(code);
    sites.Want(code);
  }
}

bool HasOutermostFrame(const StackSample& sample, SiteSource& sites) {
  return std::any_of(sample.frames.rbegin(), sample.frames.rend(), [&sites](CodeAddress code) {
    const Site* site = sites.Get(code);
    return site != nullptr &&
           code.file->record().sites.RuleOf(*site).kind == UnwindRule::kOutermost;
  });
}

void JudgeChain(StackSample& sample, SiteSource& sites) {
  // Their sites are known by now, so this asks for their lines.
  for (const CodeAddress code : sample.frames) sites.Want(code);
  const bool kernel_only = sample.frames.empty();
  sample.method = kernel_only ? v1::Stack::KERNEL : v1::Stack::FRAME_POINTER;
  const bool is_whole =
      sample.cut_reason != v1::Stack::LEAF_ONLY &&
      (kernel_only || HasOutermostFrame(sample, sites) || PassesRoot(sample, 0, sites));
  sample.end = is_whole ? v1::Stack::COMPLETE : v1::Stack::NO_UNWIND_RULE;
}

}  // namespace

void WalkStacks(std::span<StackSample> samples, const SymbolizerOptions& options,
                SiteSource& sites) {
  std::vector<Walk> waiting;
  for (StackSample& sample : samples) {
    sample.frames.clear();
    sample.first_unjudged_frame.reset();
    if (sample.thread.architecture == nullptr) {
      TakeChain(sample, sites);
    } else if (Walk walk(sample, options); !walk.Advance(sites)) {
      waiting.push_back(std::move(walk));
    }
  }
  do {
    sites.FetchQueued();
    for (const Walk& walk : waiting) FetchQueued(walk.sample(), sites);
    std::erase_if(waiting, [&sites](Walk& walk) { return walk.Advance(sites); });
  } while (!waiting.empty());
  for (StackSample& sample : samples) {
    if (sample.thread.architecture == nullptr) {
      JudgeChain(sample, sites);
    } else {
      RewalkIfInProbe(sample, options, sites);
    }
    if (sample.cut_reason && sample.end != v1::Stack::COMPLETE) sample.end = *sample.cut_reason;
    if (sample.runtime != nullptr) sample.runtime->AskForNames(sample);
  }
  for (StackSample& sample : samples) {
    if (sample.runtime == nullptr) continue;
    FetchQueued(sample, sites);
    // What the kernel has captured of a process's memory is subject to the same right.
    sample.lacks_managed_names = absl::IsPermissionDenied(sample.runtime->decoder().failure()) ||
                                 !sample.runtime->AddFrames(sample, options, sites);
  }
}

}  // namespace tracerd::inline stacks
