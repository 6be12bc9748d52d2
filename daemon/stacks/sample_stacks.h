// Turns perf samples into stack ids. A new address costs a round trip to the symbol helper, so
// sources unwind through a StackWorker, away from the thread that drains. Not thread-safe.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <vector>

#include "daemon/stacks/probe_pages.h"
#include "daemon/stacks/runtimes/runtime_capture.h"
#include "daemon/stacks/symbolizer.h"
#include "daemon/tasks/address_space.h"
#include "lib/perf/perf_sample.h"
#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline stacks {

// The largest stack copy that fits a perf record, whose size field has 16 bits.
inline constexpr uint32_t kMaxStackBytes = 65528;

class ProcessRuntimes;
class YoungProcesses;

struct StackOptions {
  enum Unwind {
    // From a copy of the stack: by CFI, else from the machine code, else by frame pointers.
    kAuto,
    kCfi,
    // The kernel follows frame pointers, and copies no stack.
    kFramePointers,
    kLeafOnly,
  };
  Unwind unwind = kAuto;
  // Every sample takes this much of its ring, however little of it the stack fills.
  uint32_t stack_bytes = kMaxStackBytes;
  // The queue is sized by the rings, or by this if they were made larger only to wake less often.
  std::optional<uint64_t> needed_ring_bytes;
  // Source lines and inlined frames.
  bool lines = true;
  // The parts of the stack that are wanted. For scope `own` the kernel's is one [kernel] frame.
  bool kernel = true;
  bool user = true;
  // Keep the frames by which a managed runtime calls and interprets its functions.
  bool dispatch_frames = false;
};

// Adds to `attr` what samples need for such stacks.
void RequestStacks(const StackOptions& options, perf_event_attr& attr);

// The ways in which a sample differs from what RequestStacks asked for.
struct StackQuirks {
  // Its stack bytes were cut short to keep up.
  bool shed = false;
  // The registers in the sample; 0 means UnwindRegisterMask().
  uint64_t register_mask = 0;
};

class SampleStacks {
 public:
  using Space = std::shared_ptr<const AddressSpace>;

  SampleStacks(const Caller& caller, const StackOptions& options);
  ~SampleStacks();

  // Call before the first sample, with the hook of the reader that takes the samples.
  void UseHook(std::shared_ptr<SampleHook> hook) { capture_.set_hook(std::move(hook)); }
  // These get a runtime's capture ready sooner than its first sample would; see capture_scout.h.
  // `space` was the process's at `time_ns`. They must not be called during a batch.
  void PrepareCapture() { capture_.Prepare().IgnoreError(); }
  void StartCapture(const AddressSpace& space, uint64_t time_ns);
  // The PerfSample::capture of a thread that is blocked now.
  std::vector<uint64_t> CaptureBlockedThread(const AddressSpace& space, uint64_t time_ns,
                                             uint64_t stack_pointer);

  // The frame id of one user address. For a return address, pass the address minus 1.
  uint32_t FrameOf(BatchBuilder& builder, const AddressSpace& space, uint64_t address);

  // To unwind a batch: Add each sample, call Resolve, get each StackId by position, then Clear. The
  // samples, the data they point to and the address spaces must stay valid until Clear.
  void Add(const PerfSample& sample, const AddressSpace& space, StackQuirks quirks = {});
  // More samples may be added afterwards, and resolved in their turn. Returns a mark for
  // Symbolizer::FetchSomeLines.
  uint64_t Resolve();
  size_t batch_size() const { return batch_size_; }
  // Whether the batch may go on, though it holds memory and fds until Clear.
  bool batch_has_room() const;
  // Tells a resolved sample where its kernel chain has moved. It needs no other data any more.
  void MoveSample(size_t position, const PerfSample& sample);
  uint32_t StackId(BatchBuilder& builder, size_t position);
  // Call StackId first, which settles it.
  v1::Stack::End end(size_t position) const { return batch_[position].end; }
  void Clear();
  // Counts the stacks that lack managed frames, with a note if they are many.
  void AddTotals(BatchBuilder& builder, v1::Totals& totals) const;
  // Unlike the rest of this class, the draining thread may use it at any time.
  YoungProcesses& young_processes() { return *young_processes_; }

  // Calls Symbolizer::AddLateNames for every JIT map in use. Must not be called during a batch.
  std::vector<std::pair<uint32_t, uint32_t>> AddLateNames(BatchBuilder& builder);

  // For Symbolizer::Ask. The file lasts until the next Clear or FrameOf.
  CodeAddress FindCode(const AddressSpace& space, uint64_t address);
  Symbolizer& symbolizer() { return symbolizer_; }

 private:
  struct OpenFile {
    CodeFileRef code;
    uint64_t last_used = 0;
    // A file in memory that a JIT maps twice, to write its code and to run it.
    bool holds_generated_code = false;
  };

  CodeAddress FindCodeOrProbe(const AddressSpace& space, uint64_t address);
  CodeFile* FileOf(const AddressSpace& space, const MappedFile& mapped);
  CodeFile* JitMapOf(const AddressSpace& space);
  CodeFileRef OpenJitMap(const AddressSpace& space);
  void CloseOldFiles();

  const Caller& caller_;
  const StackOptions options_;
  const size_t max_chain_frames_;
  Symbolizer symbolizer_;
  RuntimeCapture capture_;
  ProbePages probe_pages_;
  const CodeFileRef probe_page_;
  const std::unique_ptr<YoungProcesses> young_processes_;
  const std::unique_ptr<ProcessRuntimes> runtimes_;
  uint64_t managed_stacks_ = 0;
  uint64_t stacks_without_names_ = 0;
  // Keyed by MappedFile::key(), or for a JIT map by the bitwise complement of the process's
  // lifetime().
  absl::flat_hash_map<uint64_t, OpenFile> files_;
  uint64_t uses_ = 0;
  // Updated each time a file is opened.
  bool fds_are_scarce_ = false;
  // Only the first `batch_size_` are in use; the rest keep their memory.
  std::vector<StackSample> batch_;
  size_t batch_size_ = 0;
  size_t resolved_ = 0;
  // The positions of the samples whose chains the kernel cut.
  std::vector<size_t> too_deep_;
};

}  // namespace tracerd::inline stacks
