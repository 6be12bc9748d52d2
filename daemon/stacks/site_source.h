// Looks addresses up in their files' caches, and gathers the misses to fetch them together.
#pragma once

#include <vector>

#include "daemon/stacks/helper_client.h"

namespace tracerd::inline stacks {

class SiteSource {
 public:
  explicit SiteSource(HelperClient& client) : client_(client) {}

  void StartBatch() { ++batch_; }

  // Returns the cached site, or null. On a miss that the helper can answer, it queues the address
  // and sets `pending`.
  const Site* Find(CodeAddress address, bool& pending) {
    pending = false;
    if (address.file == nullptr) return nullptr;
    FileRecord& record = address.file->record();
    if (record.last_batch != batch_) [[unlikely]] {
      record.last_batch = batch_;
      client_.Refresh(*address.file);
    }
    if (const Site* site = record.sites.Find(address.offset)) return site;
    if (record.failure != v1::Frame::NAMED) return nullptr;
    if (record.wanted_offsets.empty()) waiting_.push_back(address.file);
    record.wanted_offsets.push_back(address.offset);
    pending = true;
    return nullptr;
  }

  void Want(CodeAddress address) {
    bool pending = false;
    Find(address, pending);
  }

  // One round trip for each file. Afterwards nothing that was queued is pending.
  void FetchQueued() {
    for (CodeFile* file : waiting_) client_.FetchSites(*file);
    waiting_.clear();
  }

  // Like Find, but fetches a missing site at once.
  const Site* Get(CodeAddress address) {
    bool pending = false;
    if (const Site* site = Find(address, pending); !pending) return site;
    FetchQueued();
    return address.file->record().sites.Find(address.offset);
  }

 private:
  HelperClient& client_;
  uint64_t batch_ = 1;
  std::vector<CodeFile*> waiting_;
};

}  // namespace tracerd::inline stacks
