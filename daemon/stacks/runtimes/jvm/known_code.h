// Remembers what the decoder has said about a HotSpot process's code and methods.
//
// The VM frees both, and uses their memory again, while the decoder looks only some time after a
// sample. So each answer has an owner, a blob or a method, which is checked after it has been used.
// And an owner that was first seen just after something was freed may be younger than a sample.
#pragma once

#include <absl/container/node_hash_map.h>

#include "daemon/stacks/runtimes/decoder_client.h"
#include "lib/base/clock.h"
#include "lib/runtimes/jvm/questions.h"

namespace tracerd::inline stacks {

class KnownJavaCode {
 public:
  struct Owner {
    // The question that gives its identity.
    RuntimeQuestion check{};
    // 0 once it has been freed.
    uint64_t identity = 0;
    // Samples from before this time may have seen an earlier owner of the same memory.
    uint64_t holds_from_ns = 0;
    uint64_t used_in_batch = 0;
    uint64_t seen_in_batch = 0;
    // It was still in use at this time, or later.
    uint64_t in_use_ns = 0;
    bool awaits_check = false;
  };

  struct Entry {
    // For a method, only the identity is set.
    jvm::CodeFacts facts;
    std::vector<CodeAddress> frames;
    Owner* owner = nullptr;
  };

  // Keeps a reference to `decoder`.
  explicit KnownJavaCode(DecoderClient& decoder) : decoder_(decoder) {}

  void StartBatch();
  void NoteSample(uint64_t time_ns) { first_sample_ns_ = std::min(first_sample_ns_, time_ns); }

  // The first call for a process waits for the decoder.
  bool IsInCodeCache(uint64_t address) {
    if (cache_end_ == 0) FindCodeCache();
    return address >= cache_start_ && address < cache_end_;
  }

  // Takes a jvm::kCode or jvm::kBytecode question. Null if nothing is there, or if the question had
  // to be queued, which sets `pending`. The result stays valid until StartBatch.
  const Entry* Find(const RuntimeQuestion& question, bool& pending);

  // For an entry that is not needed before the next Check.
  void Want(const RuntimeQuestion& question);
  // Checks the owners of all the entries that have been used since the last call.
  void Check();
  // An entry that was found in this batch has turned out to be stale.
  bool found_stale_entry() const { return found_stale_entry_; }
  // The entry with the frames for a sample taken at that time; null if they may be wrong. Call
  // Check first.
  const Entry* NameAt(const RuntimeQuestion& question, uint64_t time_ns);

 private:
  void FindCodeCache();
  const Entry* LookUp(const RuntimeQuestion& question);
  const Entry* FindCached(const RuntimeQuestion& question);
  const Entry* Adopt(const RuntimeQuestion& question, const KnownAnswer& answer);
  void Use(Owner& owner);
  bool NeedsCheck(const Owner& owner) const;
  RuntimeQuestion Anew(RuntimeQuestion question) const;
  void QueueChecks();
  void NoteFreeCounts(const jvm::FreeCounts& counts);
  void NoteIdentity(Owner& owner, uint64_t identity);
  uint64_t& FreedNs(const Owner& owner);
  void DateNewOwners();

  DecoderClient& decoder_;
  uint64_t generation_ = decoder_.generation();
  uint64_t cache_start_ = 0;
  uint64_t cache_end_ = 0;
  absl::node_hash_map<RuntimeQuestion, Entry> entries_;
  // Each frame is looked up several times, and this is quicker than the table.
  std::array<const std::pair<const RuntimeQuestion, Entry>*, 512> recent_{};
  // By address.
  absl::node_hash_map<uint64_t, Owner> owners_;
  size_t bytes_ = 0;

  uint64_t batch_ = 1;
  uint64_t first_sample_ns_ = kNever;
  bool found_stale_entry_ = false;
  std::vector<Owner*> unchecked_;
  std::vector<RuntimeQuestion> wanted_;
  uint64_t checks_ = 0;
  // With their compile ids.
  std::vector<std::pair<Owner*, uint64_t>> new_owners_;

  std::optional<jvm::FreeCounts> counts_;
  // Nothing is known to have been freed after these times.
  uint64_t methods_freed_ns_ = 0;
  uint64_t code_freed_ns_ = 0;
  // The highest compile id so far, and when it was first seen.
  uint64_t newest_compile_id_ = 0;
  uint64_t newest_compile_ns_ = 0;
};

}  // namespace tracerd::inline stacks
