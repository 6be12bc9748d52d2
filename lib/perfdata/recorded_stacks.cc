#include "lib/perfdata/recorded_stacks.h"

#include "lib/binary/foreign_registers.h"
#include "lib/binary/stack_ends.h"

namespace tracerd::inline perfdata {
namespace {

constexpr size_t kMaxFrames = 1024;
// The default of kernel.perf_event_max_stack, which a file does not record.
constexpr size_t kUsualChainLimit = PERF_MAX_STACK_DEPTH;

bool CopiesStack(const perf_event_attr& attr) {
  return (attr.sample_type & PERF_SAMPLE_REGS_USER) && (attr.sample_type & PERF_SAMPLE_STACK_USER);
}

// A file that is cut does not name its machine. Its code is then found only if it is this one's.
const Architecture* MachineNamed(std::string_view name) {
  if (name.empty()) return &HostArchitecture();
  return name == "x86_64" ? &kX86_64 : name == "aarch64" ? &kArm64 : nullptr;
}

bool IsRoot(const RecordedCode::KnownSite* site) {
  if (site == nullptr) return false;
  const std::vector<SourceLocation>& names = site->name.locations;
  return site->code.rule.kind == UnwindRule::kOutermost ||
         (!names.empty() && IsNearRoot(names.back().function));
}

// Null if the frame pointer is all that there is to go by.
const UnwindRule* RuleAt(const RecordedCode::KnownSite* site, const Unwinder& unwinder) {
  if (site == nullptr) return nullptr;
  const CodeSite& code = site->code;
  const UnwindRule& rule =
      code.traits.is_inferred && !unwinder.interrupted() ? code.rule_in_call : code.rule;
  return rule.kind != UnwindRule::kUnknown ? &rule : nullptr;
}

// What a guess leads to counts as a caller only if it follows a call, or is a signal's return.
bool BearsOutGuess(const RecordedCode::KnownSite* site) {
  return site == nullptr || site->code.traits.ends_call ||
         site->code.rule.kind == UnwindRule::kSignal ||
         site->code.rule.kind == UnwindRule::kOutermost;
}

// A copy of a stack is in no cache, and each step of a walk would wait for memory in turn.
void Prefetch(std::string_view stack) {
  constexpr size_t kLineBytes = 64, kUsualBytes = 3072;
  for (size_t at = 0; at < std::min(stack.size(), kUsualBytes); at += kLineBytes) {
    __builtin_prefetch(stack.data() + at);
  }
}

}  // namespace

int RecordedStacks::PartsOf(const perf_event_attr& attr) {
  const bool has_chain = (attr.sample_type & PERF_SAMPLE_CALLCHAIN) != 0;
  return (has_chain && !attr.exclude_callchain_kernel ? kKernelPart : 0) |
         ((has_chain && !attr.exclude_callchain_user) || CopiesStack(attr) ? kUserPart : 0);
}

uint32_t RecordedStacks::Add(BatchBuilder& builder, const RecordedSample& sample, Part part) {
  const PerfSample& fields = sample.fields;
  const bool in_kernel = sample.mode == PERF_RECORD_MISC_KERNEL;
  frames_.clear();
  Ending ending;
  if (!in_kernel && sample.mode != PERF_RECORD_MISC_USER) {
    // A guest's or a hypervisor's address means nothing in the host's mappings.
    frames_.push_back(RecordedCode::AddFrame(builder, {.offset = fields.ip}));
    return builder.Stack(frames_, v1::Stack::LEAF_ONLY, ending.method);
  }
  if (part & kKernelPart) {
    for (const uint64_t address : fields.kernel_chain) {
      frames_.push_back(kernel_.AddFrame(builder, frames_.empty() ? address : address - 1));
    }
    if (in_kernel && frames_.empty()) frames_.push_back(kernel_.AddFrame(builder, fields.ip));
  }
  if (part & kUserPart) ending = AddUserFrames(builder, sample);
  const size_t limit =
      sample.attr.sample_max_stack ? sample.attr.sample_max_stack : kUsualChainLimit;
  if (!CopiesStack(sample.attr) && fields.kernel_chain.size() + fields.user_chain.size() == limit) {
    ending.end = v1::Stack::TOO_DEEP;
  }
  return frames_.empty() ? 0 : builder.Stack(frames_, ending.end, ending.method);
}

RecordedStacks::Ending RecordedStacks::AddUserFrames(BatchBuilder& builder,
                                                     const RecordedSample& sample) {
  const PerfSample& fields = sample.fields;
  const Architecture* machine = MachineNamed(run_.architecture);
  if (CopiesStack(sample.attr) && machine != nullptr && !fields.user_registers.empty()) {
    const ThreadState thread = ThreadStateOn(
        *machine, fields.user_abi, sample.attr.sample_regs_user, fields.user_registers.data());
    const Architecture* cpu = thread.architecture;
    if (cpu != nullptr && thread.registers.has(cpu->program_counter) &&
        thread.registers.has(cpu->stack_pointer)) {
      return Unwind(builder, thread, fields);
    }
  }
  if (!fields.user_chain.empty()) return TakeChain(builder, fields);
  const bool in_user = sample.mode == PERF_RECORD_MISC_USER;
  if (in_user) {
    frames_.push_back(
        RecordedCode::AddFrame(builder, user_.Locate(builder, fields.pid, fields.ip)));
  }
  // A kernel thread has no user frames to miss.
  return {in_user || fields.kernel_chain.empty() ? v1::Stack::LEAF_ONLY : v1::Stack::COMPLETE};
}

RecordedStacks::Ending RecordedStacks::Unwind(BatchBuilder& builder, const ThreadState& thread,
                                              const PerfSample& sample) {
  Prefetch(sample.user_stack);
  Unwinder unwinder(thread, sample.user_stack);
  RecordedCode::Place place = user_.Locate(builder, sample.pid, unwinder.address());
  bool by_rule = false;
  bool by_frame_pointer = false;
  bool by_inference = false;
  const auto ending = [&](v1::Stack::End end) -> Ending {
    if (by_inference) return {end, v1::Stack::INFERRED};
    if (!by_frame_pointer) return {end, v1::Stack::CFI};
    return {end, by_rule ? v1::Stack::MIXED : v1::Stack::FRAME_POINTER};
  };
  for (bool is_leaf = true;; is_leaf = false) {
    frames_.push_back(RecordedCode::AddFrame(builder, place));
    if (frames_.size() >= kMaxFrames) return ending(v1::Stack::TOO_DEEP);
    // The caller is on a stack that was not copied, or the code that says where is not at hand.
    if (place.site != nullptr ? place.site->code.traits.switches_stack
                              : !place.image || place.image->module.kind() != v1::Module::JIT) {
      return ending(v1::Stack::NO_UNWIND_RULE);
    }
    const UnwindRule* rule = RuleAt(place.site, unwinder);
    const bool is_inferred = rule != nullptr && place.site->code.traits.is_inferred;
    const UnwindStep step = rule != nullptr ? unwinder.Step(*rule) : unwinder.StepByFramePointer();
    if (step == UnwindStep::kOutermost && is_inferred && rule->kind != UnwindRule::kOutermost) {
      return ending(v1::Stack::BAD_FRAME);
    }
    if (step != UnwindStep::kMoved) return ending(EndOf(step));
    place = user_.Locate(builder, sample.pid, unwinder.address());
    const bool may_be_torn = sample.in_kernel && is_leaf && unwinder.may_be_torn();
    if (place.image == nullptr ||
        ((is_inferred || !rule || may_be_torn) && !BearsOutGuess(place.site))) {
      return ending(rule != nullptr ? v1::Stack::BAD_FRAME : v1::Stack::NO_UNWIND_RULE);
    }
    (is_inferred ? by_inference : rule != nullptr ? by_rule : by_frame_pointer) = true;
  }
}

RecordedStacks::Ending RecordedStacks::TakeChain(BatchBuilder& builder, const PerfSample& sample) {
  bool reaches_root = false;
  for (bool is_leaf = true; const uint64_t address : sample.user_chain) {
    const RecordedCode::Place place =
        user_.Locate(builder, sample.pid, is_leaf ? address : address - 1);
    // In code without frame pointers the kernel follows whatever the register holds.
    if (!std::exchange(is_leaf, false) && place.image == nullptr) break;
    frames_.push_back(RecordedCode::AddFrame(builder, place));
    reaches_root = reaches_root || IsRoot(place.site);
  }
  return {reaches_root ? v1::Stack::COMPLETE : v1::Stack::NO_UNWIND_RULE, v1::Stack::FRAME_POINTER};
}

}  // namespace tracerd::inline perfdata
