// Finds the managed runtime of each sampled process, and keeps it while the process is in use.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>

#include "daemon/stacks/runtimes/runtime.h"

namespace tracerd::inline stacks {

// Whether the file's name is one that some runtime usually has.
bool IsNamedLikeRuntime(std::string_view path);

class ProcessRuntimes {
 public:
  using OpenFile = std::function<CodeFileRef(const AddressSpace&, const MappedFile&)>;

  // Keeps references to `caller`, `symbolizer` and `young`.
  ProcessRuntimes(const Caller& caller, Symbolizer& symbolizer, YoungProcesses& young,
                  OpenFile open_file)
      : symbolizer_(symbolizer),
        open_file_(std::move(open_file)),
        context_{caller, symbolizer.managed_frames(), young} {}

  // For a sample taken at `time_ns`. Null for a process that has none. The result is valid until
  // EndBatch.
  ProcessRuntime* Of(const AddressSpace& space, uint64_t time_ns);
  // For a batch that goes on: has the runtimes check again what they know, at their next sample.
  void ContinueBatch() { ++batch_; }
  // Lets go of the processes that are idle, or that are beyond the bounds on memory and fds.
  void EndBatch();
  void FlushNotes(BatchBuilder& builder) { context_.notes.Flush(builder); }

 private:
  struct Process {
    std::unique_ptr<ProcessRuntime> runtime;
    // How many mappings it had when it was last searched.
    size_t searched_mappings = 0;
    uint64_t last_batch = 0;
    uint64_t last_sweep = 0;
  };

  std::unique_ptr<ProcessRuntime> Search(const AddressSpace& space, uint64_t time_ns);
  const RuntimeKind* KindOf(CodeFile& file, bool is_named_like_one);
  void Sweep();
  void KeepWithinBounds();

  Symbolizer& symbolizer_;
  const OpenFile open_file_;
  DecoderContext context_;
  // By AddressSpace::lifetime().
  absl::flat_hash_map<uint64_t, Process> processes_;
  uint64_t batch_ = 1;
  bool batch_has_runtime_ = false;
  uint64_t sweeps_ = 0;
  uint64_t next_sweep_ns_ = 0;
};

}  // namespace tracerd::inline stacks
