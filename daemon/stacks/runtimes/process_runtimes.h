// Finds the managed runtime of each sampled process, and keeps it while the process is in use.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>

#include "daemon/stacks/runtimes/runtime.h"

namespace tracerd::inline stacks {

class ProcessRuntimes {
 public:
  using OpenFile = std::function<CodeFileRef(const AddressSpace&, const MappedFile&)>;

  // Keeps references to `caller` and `symbolizer`.
  ProcessRuntimes(const Caller& caller, Symbolizer& symbolizer, OpenFile open_file)
      : caller_(caller), symbolizer_(symbolizer), open_file_(std::move(open_file)) {}

  // Null for a process that has none. The result is valid until EndBatch.
  ProcessRuntime* Of(const AddressSpace& space);
  void EndBatch();

 private:
  struct Process {
    std::unique_ptr<ProcessRuntime> runtime;
    // How many mappings it had when it was last searched.
    size_t searched_mappings = 0;
    uint64_t last_batch = 0;
  };

  std::unique_ptr<ProcessRuntime> Search(const AddressSpace& space);
  const RuntimeKind* KindOf(CodeFile& file, bool is_named_like_one);

  const Caller& caller_;
  Symbolizer& symbolizer_;
  const OpenFile open_file_;
  // By AddressSpace::lifetime().
  absl::flat_hash_map<uint64_t, Process> processes_;
  uint64_t batch_ = 1;
};

}  // namespace tracerd::inline stacks
