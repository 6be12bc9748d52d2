#include "daemon/stacks/walk.h"

#include "daemon/stacks/kernel_chain.h"
#include "daemon/stacks/runtimes/runtime.h"
#include "lib/binary/stack_ends.h"

namespace tracerd::inline stacks {
namespace {

constexpr size_t kUsualDepth = 32;

}  // namespace

CodeAddress FindIn(const StackSample& sample, uint64_t address) {
  const CodeAddress code = sample.find_code ? sample.find_code(address) : CodeAddress();
  return code.file != nullptr ? code : CodeAddress{.offset = address};
}

CodeAddress CalleeOf(CodeAddress caller, const Site& site) {
  if (site.traits.callee_distance == 0) return {};
  return {caller.file, caller.offset + site.traits.callee_distance};
}

void FetchQueued(const StackSample& sample, SiteSource& sites) {
  sites.FetchQueued();
  if (sample.runtime != nullptr) sample.runtime->decoder().FetchQueued();
}

Walk::Walk(StackSample& sample, const SymbolizerOptions& options,
           std::optional<UnwindRule> first_rule)
    : sample_(&sample),
      options_(&options),
      unwinder_(sample.thread, sample.stack, sample.red_zone),
      first_rule_(std::move(first_rule)),
      last_stack_pointer_(unwinder_.stack_pointer()) {
  sample.frames.clear();
  sample.frames.reserve(kUsualDepth);
  sample.marks.clear();
  sample.stack_pointers.clear();
  sample.first_unjudged_frame.reset();
  AddFrame(Locate());
}

void Walk::AddFrame(CodeAddress code) {
  sample_->frames.push_back(code);
  if (sample_->runtime != nullptr) sample_->stack_pointers.push_back(unwinder_.stack_pointer());
}

bool Walk::Advance(SiteSource& sites) {
  do {
    if (!AdvanceToCut(sites)) return false;
  } while (ResumeAboveCut());
  if (first_cut_) sample_->end = *first_cut_;
  return true;
}

bool Walk::ResumeAboveCut() {
  StackSample& sample = *sample_;
  if (sample.runtime == nullptr || sample.end == v1::Stack::COMPLETE ||
      sample.frames.size() >= kDeepestStack) {
    return false;
  }
  const auto thread = sample.runtime->FrameAboveCut(sample, last_stack_pointer_);
  if (!thread) return false;
  const Architecture& cpu = *thread->architecture;
  const uint64_t stack_pointer = thread->registers.get(cpu.stack_pointer);
  const uint64_t skipped = stack_pointer - sample.thread.registers.get(cpu.stack_pointer);
  if (skipped <= skipped_bytes_ || skipped > sample.stack.size()) return false;
  skipped_bytes_ = skipped;
  first_cut_ = first_cut_.value_or(sample.end);
  unwinder_ = Unwinder(*thread, sample.stack.substr(skipped));
  unwinder_.ReplaceReturnAddress(thread->registers.get(cpu.program_counter));
  last_stack_pointer_ = stack_pointer;
  last_step_was_inferred_ = false;
  sample.stack_pointers.resize(sample.frames.size(), stack_pointer);
  AddFrame(Locate());
  return true;
}

bool Walk::AdvanceToCut(SiteSource& sites) {
  std::vector<CodeAddress>& frames = sample_->frames;
  while (true) {
    bool pending = false;
    const Site* site = sites.Find(frames.back(), pending);
    if (pending) return false;
    const bool may_be_torn = sample_->in_kernel && frames.size() == 2 && unwinder_.may_be_torn();
    if ((last_step_was_inferred_ || may_be_torn) && !MayBeCaller(frames.back().file, site)) {
      frames.pop_back();
      return Finish(v1::Stack::BAD_FRAME);
    }
    if (unwinder_.is_in_copy()) last_stack_pointer_ = unwinder_.stack_pointer();
    if (site != nullptr && site->traits.switches_stack) {
      return FinishOnOtherStack(sites, std::nullopt);
    }
    const RuntimeStep managed = sample_->runtime != nullptr && !first_rule_
                                    ? sample_->runtime->Step(unwinder_, *sample_)
                                    : RuntimeStep();
    if (managed.is_pending) return false;
    if (managed.step) last_step_was_inferred_ = false;
    const UnwindStep step = managed.step ? *managed.step : Step(frames.back().file, site);
    if (step != UnwindStep::kMoved) {
      const bool left_signal_stack = step != UnwindStep::kOutermost && passed_signal_ &&
                                     !unwinder_.is_in_copy() && unwinder_.frame_pointer();
      return left_signal_stack ? FinishOnOtherStack(sites, unwinder_.frame_pointer())
                               : Finish(EndOf(step));
    }
    CodeAddress caller = Locate();
    if (caller.file == nullptr || caller.file->is_probe_page()) caller = PassReturnProbe();
    if (caller.file == nullptr) {
      return Finish(unwinder_.came_by_frame_pointer() ? v1::Stack::NO_UNWIND_RULE
                                                      : v1::Stack::BAD_FRAME);
    }
    (unwinder_.came_by_frame_pointer() ? used_frame_pointer_ : used_cfi_) = true;
    if (frames.size() == kDeepestStack) return Finish(v1::Stack::TOO_DEEP);
    AddFrame(caller);
    if (caller.file->is_probe_page()) return Finish(v1::Stack::NO_UNWIND_RULE);
  }
}

CodeAddress Walk::Locate() const {
  const CodeAddress code = FindIn(*sample_, unwinder_.address());
  // A 32-bit process has a vdso of its own, which the daemon has no copy of.
  const bool is_other_vdso = sample_->thread.architecture != &HostArchitecture() &&
                             code.file != nullptr && code.file->record().kind == v1::Module::VDSO;
  return is_other_vdso ? CodeAddress{.offset = unwinder_.address()} : code;
}

UnwindStep Walk::Step(const CodeFile* file, const Site* site) {
  last_step_was_inferred_ = false;
  if (first_rule_) return StepBy(*std::exchange(first_rule_, std::nullopt), /*is_inferred=*/true);
  // The probed function may have no frame record yet, or none any more.
  if (file != nullptr && file->is_probe_page()) return UnwindStep::kNoRule;
  if (site != nullptr) {
    const FileRecord& record = file->record();
    const UnwindRule& rule = record.sites.RuleOf(*site, !unwinder_.interrupted());
    const bool is_inferred = site->traits.is_inferred;
    if (rule.kind == UnwindRule::kOutermost) return StepBy(rule, is_inferred);
    if (rule.kind != UnwindRule::kUnknown && (!is_inferred || options_->use_frame_pointers)) {
      return StepBy(rule, is_inferred);
    }
    if (unwinder_.at_end_of_chain() && record.facts && record.facts->is_go) {
      return UnwindStep::kOutermost;
    }
  }
  return options_->use_frame_pointers ? unwinder_.StepByFramePointer() : UnwindStep::kNoRule;
}

UnwindStep Walk::StepBy(const UnwindRule& rule, bool is_inferred) {
  last_step_was_inferred_ = is_inferred;
  used_inference_ = used_inference_ || is_inferred;
  passed_signal_ = passed_signal_ || rule.kind == UnwindRule::kSignal;
  const UnwindStep step = unwinder_.Step(rule);
  // A return address of 0 is also what a wrong rule is most likely to find.
  const bool found_zero = step == UnwindStep::kOutermost && rule.kind != UnwindRule::kOutermost;
  return is_inferred && found_zero ? UnwindStep::kBadFrame : step;
}

// A return address follows a call, unless the kernel or a runtime has made it up.
bool Walk::MayBeCaller(const CodeFile* file, const Site* site) const {
  if (site == nullptr || site->traits.ends_call) return true;
  const FileRecord& record = file->record();
  const UnwindRule::Kind kind = record.sites.RuleOf(*site).kind;
  return record.kind == v1::Module::JIT || kind == UnwindRule::kSignal ||
         (kind == UnwindRule::kOutermost && record.facts && record.facts->is_go);
}

// A uretprobe replaces a return address with the start of the [uprobes] page. Since Linux 6.11 the
// kernel's callchain has the original address.
CodeAddress Walk::PassReturnProbe() {
  const CodeAddress page = FindIn(*sample_, unwinder_.address() + 1);
  if (page.file == nullptr || !page.file->is_probe_page() || page.offset != 0) return {};
  const std::optional<uint64_t> original = OriginalReturnAddress(
      *sample_, unwinder_.stack_pointer(), unwinder_.frame_pointer(), unwinder_.address() + 1);
  if (!original) return page;
  unwinder_.ReplaceReturnAddress(*original);
  return Locate();
}

bool Walk::FinishOnOtherStack(SiteSource& sites, std::optional<uint64_t> record) {
  if (!options_->use_frame_pointers) return Finish(v1::Stack::NO_UNWIND_RULE);
  const size_t frames_before = sample_->frames.size();
  const v1::Stack::End end =
      AddCallers(*sample_, ChainBeyond(*sample_, last_stack_pointer_, record), sites);
  used_frame_pointer_ = used_frame_pointer_ || sample_->frames.size() > frames_before;
  return Finish(end);
}

bool Walk::Finish(v1::Stack::End end) {
  sample_->end = end;
  sample_->method = used_inference_ && used_cfi_       ? v1::Stack::INFERRED
                    : used_cfi_ && used_frame_pointer_ ? v1::Stack::MIXED
                    : used_frame_pointer_              ? v1::Stack::FRAME_POINTER
                                                       : v1::Stack::CFI;
  return true;
}

}  // namespace tracerd::inline stacks
