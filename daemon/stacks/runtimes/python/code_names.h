// Names the captured frames of one process. The decoder gives names and lines while a code object
// lives. For one that was freed too soon, or whose process has ended, there are the names that the
// kernel sent.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "daemon/stacks/runtimes/decoder_client.h"
#include "daemon/stacks/runtimes/python/capture_reader.h"

namespace tracerd::inline stacks::python {

inline constexpr std::string_view kRuntimeName = "python";

class CodeNames {
 public:
  explicit CodeNames(DecoderClient& decoder) : decoder_(decoder) {}

  void StartBatch();
  // Queues what Find needs for each of the capture's frames.
  void Ask(std::span<const uint64_t> capture);
  // Nothing if the code has no name. The file is null for a frame of the interpreter's own.
  std::optional<CodeAddress> Find(const python_entry& entry);

 private:
  // A code object's address and fingerprint.
  using Code = std::pair<uint64_t, uint64_t>;
  using Instruction = std::pair<Code, int32_t>;

  CodeAddress Add(const ManagedFrame& frame);

  DecoderClient& decoder_;
  uint64_t generation_ = 0;
  absl::flat_hash_map<Instruction, CodeAddress> decoded_;
  absl::flat_hash_map<Code, CodeAddress> sent_;
};

}  // namespace tracerd::inline stacks::python
