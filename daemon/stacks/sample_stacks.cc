#include "daemon/stacks/sample_stacks.h"

#include <sys/mman.h>

#include "daemon/host/proc.h"
#include "daemon/host/spare_fds.h"
#include "daemon/kernel/perf/perf_open.h"
#include "daemon/policy/permissions.h"
#include "daemon/source/source.h"
#include "daemon/stacks/code_file.h"
#include "daemon/stacks/helper_client.h"
#include "daemon/stacks/runtimes/process_runtimes.h"
#include "daemon/stacks/runtimes/young_processes.h"
#include "lib/base/units.h"

namespace tracerd::inline stacks {
namespace {

// Each holds an fd. The symbolizer keeps a closed file's names for a while.
constexpr size_t kMaxOpenFiles = 128;
constexpr size_t kFewOpenFiles = 8;
// Only this many samples keep their memory between batches.
constexpr size_t kUsualBatch = 1024;
constexpr size_t kMaxBatch = 16384;
// From this share on, stacks that lack managed frames get a note.
constexpr uint64_t kNotablePercent = 5;

SymbolizerOptions OptionsFor(const StackOptions& options) {
  return {.lines = options.lines,
          .use_frame_pointers = options.unwind != StackOptions::kCfi,
          .dispatch_frames = options.dispatch_frames};
}

bool HoldsGeneratedCode(const MappedFile& mapped, const Fd& fd) {
  const bool is_in_memory =
      mapped.path().starts_with("/memfd:") || mapped.path().starts_with("/dev/shm/");
  return is_in_memory && fd.valid() && !StartsLikeElf(fd.get());
}

}  // namespace

void RequestStacks(const StackOptions& options, perf_event_attr& attr) {
  if (options.unwind == StackOptions::kLeafOnly) {
    attr.sample_type |= PERF_SAMPLE_IP;
    return;
  }
  // With a stack copy, the callchain is still needed to follow a switch to another stack.
  const bool wants_chain = options.user && options.unwind != StackOptions::kCfi;
  if (options.kernel || wants_chain) {
    attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
    attr.exclude_callchain_kernel = !options.kernel;
    attr.exclude_callchain_user = !wants_chain;
  }
  if (options.user && options.unwind != StackOptions::kFramePointers) {
    attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr.sample_regs_user = UnwindRegisterMask();
    attr.sample_stack_user = std::min((options.stack_bytes + 7) & ~7u, kMaxStackBytes);
  }
}

SampleStacks::SampleStacks(const Caller& caller, const StackOptions& options)
    : caller_(caller),
      options_(options),
      max_chain_frames_(MaxCallchainFrames()),
      symbolizer_(caller, OptionsFor(options)),
      probe_pages_(caller),
      probe_page_(symbolizer_.ProbePage(ProbePages::kName)),
      young_processes_(std::make_unique<YoungProcesses>()),
      runtimes_(std::make_unique<ProcessRuntimes>(
          caller, symbolizer_, *young_processes_,
          [this](const AddressSpace& space, const MappedFile& mapped) {
            const CodeFile* file = FileOf(space, mapped);
            return file->record().kind == v1::Module::FILE ? file->record().handle.lock() : nullptr;
          })) {
  if (!PermissionsOf(caller).see_other_tasks) capture_.KeepToUser(caller.uid);
}

SampleStacks::~SampleStacks() = default;

CodeFileRef SampleStacks::OpenJitMap(const AddressSpace& space) {
  // The map is named for the id that the process sees, which only /proc knows.
  const auto status = ReadTaskStatus(space.pid());
  const bool usable = status.ok() && !status->namespace_ids.empty() &&
                      (PermissionsOf(caller_).see_other_tasks || status->uids[1] == caller_.uid);
  if (!usable) return symbolizer_.AddJitMap(space.pid(), caller_.uid, space.root());
  // When fds are scarce the root was not kept, so open it now: the host's /tmp holds other
  // processes' maps.
  const RootDirectory root = space.root() ? space.root() : OpenRootOf(space.pid());
  if (root && !MayKeepOpen(root->get())) fds_are_scarce_ = true;
  return symbolizer_.AddJitMap(status->namespace_ids.back(), status->uids[1], root);
}

CodeFile* SampleStacks::JitMapOf(const AddressSpace& space) {
  OpenFile& file = files_[~space.lifetime()];
  file.last_used = ++uses_;
  if (file.code == nullptr) file.code = OpenJitMap(space);
  return file.code.get();
}

CodeFile* SampleStacks::FileOf(const AddressSpace& space, const MappedFile& mapped) {
  if (mapped.kind() == MappedFile::kAnonymous) {
    return mapped.path() == ProbePages::kName ? probe_page_.get() : JitMapOf(space);
  }
  OpenFile& file = files_[mapped.key()];
  file.last_used = ++uses_;
  if (file.code != nullptr) return file.code.get();
  if (mapped.kind() == MappedFile::kVdso) {
    file.code = symbolizer_.Vdso();
    return file.code.get();
  }
  if (file.holds_generated_code) return JitMapOf(space);
  Fd fd = mapped.Open(caller_).value_or(Fd());
  file.holds_generated_code = HoldsGeneratedCode(mapped, fd);
  if (file.holds_generated_code) return JitMapOf(space);
  file.code = symbolizer_.AddFile(std::move(fd), mapped.path(), mapped.root());
  if (file.code->fd() >= 0) fds_are_scarce_ = !MayKeepOpen(file.code->fd());
  return file.code.get();
}

CodeAddress SampleStacks::FindCode(const AddressSpace& space, uint64_t address) {
  const Mapping* mapping = space.Find(address);
  if (mapping == nullptr || !(mapping->protection & PROT_EXEC)) {
    // A broken stack can hold anything, and scope `own` must never show a kernel address.
    return {nullptr, IsKernelAddress(address) ? 0 : address};
  }
  CodeFile* file = FileOf(space, *mapping->file);
  switch (file->record().kind) {
    case v1::Module::FILE:
      return {file, mapping->FileOffset(address)};
    case v1::Module::JIT:
      file->record().jit_mappings.Add(mapping->start, mapping->end);
      return {file, address};
    default:
      return {file, address - mapping->start};
  }
}

CodeAddress SampleStacks::FindCodeOrProbe(const AddressSpace& space, uint64_t address) {
  const CodeAddress code = FindCode(space, address);
  if (code.file != nullptr || space.Find(address) != nullptr) return code;
  const std::optional<uint64_t> offset = probe_pages_.OffsetOf(space, address);
  return offset ? CodeAddress{probe_page_.get(), *offset} : code;
}

std::vector<std::pair<uint32_t, uint32_t>> SampleStacks::AddLateNames(BatchBuilder& builder) {
  std::vector<std::pair<uint32_t, uint32_t>> all;
  for (const auto& [key, file] : files_) {
    if (file.code == nullptr) continue;
    const auto renamed = symbolizer_.AddLateNames(builder, *file.code);
    all.insert(all.end(), renamed.begin(), renamed.end());
  }
  return all;
}

void SampleStacks::CloseOldFiles() {
  const size_t most = fds_are_scarce_ ? kFewOpenFiles : kMaxOpenFiles;
  if (files_.size() <= most) return;
  std::vector<uint64_t> uses;
  for (const auto& [key, file] : files_) uses.push_back(file.last_used);
  const auto oldest_kept = uses.end() - static_cast<ptrdiff_t>(most * 3 / 4);
  std::nth_element(uses.begin(), oldest_kept, uses.end());
  absl::erase_if(files_, [&](const auto& entry) { return entry.second.last_used < *oldest_kept; });
}

void SampleStacks::Add(const PerfSample& sample, const AddressSpace& space, StackQuirks quirks) {
  if (batch_size_ == batch_.size()) batch_.emplace_back();
  const size_t position = batch_size_++;
  StackSample& stack = batch_[position];
  const auto emptied = [](auto& list) {
    list.clear();
    return std::move(list);
  };
  stack = {.marks = emptied(stack.marks),
           .stack_pointers = emptied(stack.stack_pointers),
           .frames = emptied(stack.frames)};
  stack.find_code = [this, &space](uint64_t address) { return FindCodeOrProbe(space, address); };
  if (quirks.shed) stack.cut_reason = v1::Stack::SHED;

  if (options_.kernel) stack.kernel_chain = sample.kernel_chain;
  if (options_.unwind == StackOptions::kLeafOnly) {
    if (sample.ip != 0)
      (sample.in_kernel ? stack.kernel_chain : stack.user_chain) = {&sample.ip, 1};
    stack.cut_reason = v1::Stack::LEAF_ONLY;
  } else if (options_.user && options_.unwind == StackOptions::kFramePointers) {
    stack.user_chain = sample.user_chain;
  } else if (options_.user && !sample.user_registers.empty()) {
    const uint64_t mask = quirks.register_mask != 0 ? quirks.register_mask : UnwindRegisterMask();
    stack.thread = ThreadState::FromPerf(sample.user_abi, mask, sample.user_registers.data());
    stack.stack = sample.user_stack;
    stack.red_zone = sample.red_zone;
    if (const Architecture* cpu = stack.thread.architecture) {
      stack.user_chain = sample.user_chain;
      const uint64_t address = stack.thread.registers.get(cpu->program_counter);
      if (space.Find(address) == nullptr) probe_pages_.Search(space, address);
    }
  }
  if (options_.user && options_.unwind != StackOptions::kLeafOnly) {
    stack.runtime = runtimes_->Of(space, sample.time_ns);
    stack.time_ns = sample.time_ns;
  }
  if (stack.runtime != nullptr) stack.runtime->StartCapture(capture_);
  stack.capture = sample.capture;
  stack.in_kernel = sample.in_kernel;
  stack.hidden_kernel = options_.kernel && sample.in_kernel && stack.kernel_chain.empty();
  const size_t user_frames = stack.thread.architecture == nullptr ? stack.user_chain.size() : 0;
  if (stack.kernel_chain.size() + user_frames >= max_chain_frames_) {
    too_deep_.push_back(position);
  }
}

void SampleStacks::StartCapture(const AddressSpace& space, uint64_t time_ns) {
  if (ProcessRuntime* runtime = runtimes_->Of(space, time_ns)) runtime->StartCapture(capture_);
  Clear();
}

std::vector<uint64_t> SampleStacks::CaptureBlockedThread(const AddressSpace& space,
                                                         uint64_t time_ns, uint64_t stack_pointer) {
  ProcessRuntime* runtime = runtimes_->Of(space, time_ns);
  std::vector<uint64_t> capture;
  if (runtime != nullptr) capture = runtime->CaptureBlockedThread(stack_pointer);
  Clear();
  return capture;
}

uint64_t SampleStacks::Resolve() {
  const uint64_t mark =
      symbolizer_.Resolve({batch_.data() + resolved_, batch_size_ - resolved_}, resolved_ != 0);
  resolved_ = batch_size_;
  runtimes_->ContinueBatch();
  for (const size_t position : too_deep_) {
    batch_[position].end = v1::Stack::TOO_DEEP;
    batch_[position].first_unjudged_frame.reset();
  }
  too_deep_.clear();
  return mark;
}

bool SampleStacks::batch_has_room() const {
  return batch_size_ < kMaxBatch && !fds_are_scarce_ && files_.size() < 2 * kMaxOpenFiles;
}

void SampleStacks::MoveSample(size_t position, const PerfSample& sample) {
  std::span<const uint64_t>& chain = batch_[position].kernel_chain;
  if (!chain.empty() && chain.data() != &sample.ip) chain = sample.kernel_chain;
}

uint32_t SampleStacks::StackId(BatchBuilder& builder, size_t position) {
  StackSample& stack = batch_[position];
  managed_stacks_ += stack.runtime != nullptr;
  stacks_without_names_ += stack.lacks_managed_names;
  runtimes_->FlushNotes(builder);
  return symbolizer_.AddStack(builder, stack);
}

void SampleStacks::AddTotals(BatchBuilder& builder, v1::Totals& totals) const {
  const uint64_t all = managed_stacks_;
  const uint64_t lacking = stacks_without_names_;
  if (all == 0) return;
  AddTotal(totals, "managed_stacks", all);
  AddTotal(totals, "unnamed_managed_stacks", lacking);
  if (lacking * 100 < all * kNotablePercent) return;
  builder.AddNote("unnamed_managed_stacks",
                  fmt::format("{} of {} stacks in Python, Java or Node lack some functions, whose "
                              "code could not be read or had gone by then",
                              FormatCount(lacking), FormatCount(all)));
}

void SampleStacks::Clear() {
  batch_size_ = resolved_ = 0;
  too_deep_.clear();
  if (batch_.size() > kUsualBatch) {
    batch_.resize(kUsualBatch);
    batch_.shrink_to_fit();
  }
  runtimes_->EndBatch();
  CloseOldFiles();
}

uint32_t SampleStacks::FrameOf(BatchBuilder& builder, const AddressSpace& space, uint64_t address) {
  if (batch_size_ != 0) return symbolizer_.AddFrameInBatch(builder, FindCode(space, address));
  const uint32_t id = symbolizer_.AddFrame(builder, FindCode(space, address));
  CloseOldFiles();
  return id;
}

}  // namespace tracerd::inline stacks
