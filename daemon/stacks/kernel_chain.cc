#include "daemon/stacks/kernel_chain.h"

#include "daemon/stacks/stack_root.h"
#include "daemon/stacks/walk.h"
#include "lib/binary/bytes.h"

namespace tracerd::inline stacks {
namespace {

constexpr uint64_t kRedZoneBytes = 128;

// Follows the frame pointers through the stack copy as the kernel did, to find the frame record
// that each callchain entry came from.
class Records {
 public:
  explicit Records(const StackSample& sample)
      : sample_(sample),
        cpu_(*sample.thread.architecture),
        start_(sample.thread.registers.get(cpu_.stack_pointer)),
        address_(sample.thread.registers.get(cpu_.frame_pointer)) {
    if (!sample.user_chain.empty() && cpu_.word_size == 8) rest_ = sample.user_chain.subspan(1);
  }

  uint64_t address() const { return address_; }
  // From this record's return address on.
  std::span<const uint64_t> rest() const { return rest_; }
  bool IsInCopyBelow(uint64_t end) const {
    return !rest_.empty() && address_ >= start_ && address_ < end &&
           address_ - start_ + 16 <= sample_.stack.size();
  }
  uint64_t callers_record() const { return LoadAt<uint64_t>(sample_.stack, address_ - start_); }
  uint64_t return_address() const {
    return LoadAt<uint64_t>(sample_.stack, address_ - start_ + 8) & cpu_.address_mask;
  }
  // For some calls, such as duffzero's, Go makes a record below the stack pointer, where the copy
  // does not reach. It leads to the caller's own, which the next return address then shows.
  void PassRedZone() {
    if (address_ >= start_ || start_ - address_ > kRedZoneBytes || rest_.empty()) return;
    rest_ = rest_.subspan(1);
    for (address_ = start_; IsInCopyBelow(UINT64_MAX); address_ += 8) {
      if (return_address() == rest_.front()) return;
    }
    rest_ = {};
  }
  void Next() {
    address_ = callers_record();
    rest_ = rest_.subspan(1);
  }

 private:
  const StackSample& sample_;
  const Architecture& cpu_;
  uint64_t start_;
  uint64_t address_;
  std::span<const uint64_t> rest_;
};

// Copies what it needs from a Site, which the next fetch invalidates.
struct ChainFrame {
  CodeAddress code;
  SiteTraits traits;
  CodeAddress callee;
  bool is_outermost = false;
};

ChainFrame Describe(CodeAddress code, SiteSource& sites) {
  ChainFrame frame{.code = code};
  if (code.file == nullptr) return frame;
  const FileRecord& record = code.file->record();
  if (record.kind == v1::Module::JIT) {
    frame.traits = {.frame_record = SiteTraits::kOwnRecord, .ends_call = true};
  } else if (const Site* site = sites.Get(code)) {
    frame.traits = site->traits;
    frame.callee = CalleeOf(code, *site);
    frame.is_outermost = record.sites.RuleOf(*site, true).kind == UnwindRule::kOutermost;
  }
  return frame;
}

// Whether `target` is in the function of `code`, and not after it.
bool LeadsTo(CodeAddress target, CodeAddress code, SiteSource& sites) {
  return target.file == code.file && target.offset <= code.offset &&
         code.offset - target.offset <= sites.FunctionOffsetAt(code);
}

}  // namespace

std::span<const uint64_t> ChainBeyond(const StackSample& sample, uint64_t stack_pointer,
                                      std::optional<uint64_t> record) {
  Records records(sample);
  records.PassRedZone();
  for (; records.address() != record && records.IsInCopyBelow(record ? UINT64_MAX : stack_pointer);
       records.Next()) {
    if (records.return_address() != records.rest().front()) return {};
  }
  return !record || records.address() == record ? records.rest() : std::span<const uint64_t>();
}

v1::Stack::End AddCallers(StackSample& sample, std::span<const uint64_t> chain, SiteSource& sites) {
  for (const uint64_t address : chain) sites.Want(FindIn(sample, address - 1));
  std::vector<CodeAddress>& frames = sample.frames;
  ChainFrame last = Describe(frames.back(), sites);
  const size_t first = frames.size() - 1;
  for (const uint64_t address : chain) {
    if (last.traits.frame_record == SiteTraits::kAnything) break;
    const ChainFrame next = Describe(FindIn(sample, address - 1), sites);
    if (!next.traits.ends_call && !next.is_outermost) break;
    if (frames.size() + 2 > kDeepestStack) return v1::Stack::TOO_DEEP;
    // If the last function had no frame record yet, the chain skips its caller. Only the target of
    // the next call instruction can name that caller.
    if (last.traits.frame_record == SiteTraits::kCallersRecord &&
        !LeadsTo(next.callee, last.code, sites)) {
      frames.push_back(next.callee);
    }
    frames.push_back(next.code);
    if (next.is_outermost) return v1::Stack::COMPLETE;
    last = next;
  }
  return PassesRoot(sample, first, sites) ? v1::Stack::COMPLETE : v1::Stack::NO_UNWIND_RULE;
}

std::optional<uint64_t> OriginalReturnAddress(const StackSample& sample, uint64_t stack_pointer,
                                              std::optional<uint64_t> frame_pointer,
                                              uint64_t trampoline) {
  for (Records records(sample); records.IsInCopyBelow(stack_pointer); records.Next()) {
    const uint64_t in_chain = records.rest().front();
    if (records.return_address() != trampoline) {
      if (records.return_address() != in_chain) break;
    } else if (records.callers_record() == frame_pointer && in_chain != trampoline) {
      return in_chain;
    }
  }
  return std::nullopt;
}

}  // namespace tracerd::inline stacks
