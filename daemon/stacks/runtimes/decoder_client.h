// Puts questions to the RuntimeDecoder of one process, and caches the answers. The decoder runs in
// a helper that sees the memory of no other user's processes.
#pragma once

#include <absl/container/node_hash_map.h>

#include "daemon/stacks/helper_process.h"
#include "daemon/stacks/note_list.h"
#include "daemon/stacks/runtimes/managed_frames.h"
#include "daemon/stacks/runtimes/sampled_process.h"

namespace tracerd::inline stacks {

class YoungProcesses;

// A RuntimeAnswer whose frames are in the table of ManagedFrames.
struct KnownAnswer {
  std::vector<CodeAddress> frames;
  std::vector<uint64_t> words;
  bool lasts = false;
  bool is_pending = true;
};

// What the DecoderClients of one source share.
struct DecoderContext {
  const Caller& caller;
  ManagedFrames& frames;
  YoungProcesses& young;
  NoteList notes;
  // For each user, how many of their processes have kept the helper waiting.
  absl::flat_hash_map<uid_t, int> stalls;
};

class DecoderClient {
 public:
  // `code` is an executable mapping of `file`, which holds the runtime. Keeps a reference to
  // `context`.
  DecoderClient(DecoderContext& context, std::string_view runtime, SampledProcess process,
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

  ManagedFrames& frames() { return context_.frames; }
  // Tells the user why the process has no managed frames.
  void NoteMissingNames(const Status& status);
  // Call now and then. Takes the memory away once the caller has lost the right to it.
  void Recheck();
  // Why no more questions are answered, if that is so.
  const Status& failure() const { return failure_; }
  pid_t pid() const { return process_.pid(); }
  // Changes when the frames of earlier answers have come to mean nothing.
  uint64_t generation() const { return generation_; }
  size_t bytes() const { return bytes_; }

 private:
  Status OpenMemory();
  Status CheckAccess();
  void TakeMemoryAway();
  void Fail(const Status& status);
  Status FetchAll();
  Status Fetch(std::span<const RuntimeQuestion> questions);
  StatusOr<std::string> Call(std::string_view body);
  StatusOr<std::string> CallOnce(std::string_view body)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(helper_->mutex());

  DecoderContext& context_;
  const std::string_view runtime_;
  const SampledProcess process_;
  const CodeFileRef file_;
  const uint64_t code_address_;
  const uint64_t code_offset_;
  const uint64_t key_ = NewFileKey();

  Status failure_;
  // Its fd is open only while questions keep coming.
  OpenedMemory memory_;
  bool asked_since_recheck_ = false;
  // Set once the memory has been opened.
  std::shared_ptr<HelperProcess> helper_;
  bool helper_had_memory_ = false;
  std::string version_;

  uint64_t generation_ = context_.frames.generation();
  absl::node_hash_map<RuntimeQuestion, KnownAnswer> answers_;
  size_t bytes_ = 0;
  // The size of the helper's replies in this batch.
  size_t received_bytes_ = 0;
  // The questions whose answers hold for this batch only.
  std::vector<RuntimeQuestion> passing_;
  std::vector<RuntimeQuestion> queued_;
};

}  // namespace tracerd::inline stacks
