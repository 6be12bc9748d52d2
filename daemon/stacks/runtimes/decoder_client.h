// Puts questions to the RuntimeDecoder of one process, and caches the answers. The decoder runs in
// a helper that sees the memory of no other user's processes.
#pragma once

#include <absl/container/node_hash_map.h>

#include "daemon/stacks/helper_process.h"
#include "daemon/stacks/runtimes/managed_frames.h"
#include "daemon/tasks/address_space.h"

namespace tracerd::inline stacks {

// A RuntimeAnswer whose frames are in the table of ManagedFrames.
struct KnownAnswer {
  std::vector<CodeAddress> frames;
  std::vector<uint64_t> words;
  bool lasts = false;
  bool is_pending = true;
};

class DecoderClient {
 public:
  // `code` is an executable mapping of `file`, which holds the runtime. Keeps references to
  // `caller` and `frames`.
  DecoderClient(const Caller& caller, ManagedFrames& frames, std::string_view runtime, pid_t pid,
                CodeFileRef file, const Mapping& code);
  ~DecoderClient();

  // Forgets the answers that do not last.
  void StartBatch();
  // Null after queueing the question: call FetchQueued, and ask again. If the process cannot be
  // read, the answer is empty. It stays valid until StartBatch.
  const KnownAnswer* Find(const RuntimeQuestion& question);
  void FetchQueued();
  // Like Find, but fetches a missing answer at once.
  const KnownAnswer& Get(const RuntimeQuestion& question);

  // Why no more questions are answered, if that is so.
  const Status& failure() const { return failure_; }

 private:
  Status OpenMemory();
  Status CheckAccess();
  Status Fetch(std::span<const RuntimeQuestion> questions);
  StatusOr<std::string> Call(std::string_view body);

  const Caller& caller_;
  ManagedFrames& frames_;
  const std::string_view runtime_;
  const pid_t pid_;
  const CodeFileRef file_;
  const uint64_t code_address_;
  const uint64_t code_offset_;
  const uint64_t key_ = NewFileKey();

  Status failure_;
  Fd memory_;
  uid_t owner_ = 0;
  std::shared_ptr<HelperProcess> helper_;
  uint64_t generation_ = frames_.generation();
  absl::node_hash_map<RuntimeQuestion, KnownAnswer> answers_;
  // The questions whose answers hold for this batch only.
  std::vector<RuntimeQuestion> passing_;
  std::vector<RuntimeQuestion> queued_;
};

}  // namespace tracerd::inline stacks
