// Looks addresses up in their files' caches, and gathers the misses to fetch them together.
#pragma once

#include <deque>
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
    if (Site* site = record.sites.Find(address.offset)) {
      if (site->lines == Site::kLacking && (record.gets_lines || site->awaits_name)) [[unlikely]]
        WantLines(address, *site);
      return site;
    }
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
    return Find(address, pending);
  }

  // Like Get, but also waits for the site's name if that is slow to come.
  const Site* GetNamed(CodeAddress address);

  // How far into its function the address is. Waits for the name only if no table tells.
  uint32_t FunctionOffsetAt(CodeAddress address);

  // Empty if it has no name.
  std::string_view FunctionAt(CodeAddress address) {
    const Site* site = GetNamed(address);
    return site != nullptr ? address.file->record().sites.FunctionOf(*site) : "";
  }

  // Source lines and slow names are fetched apart, since they may take far longer. This returns a
  // mark that stands for those of all the sites that have been found so far.
  uint64_t MarkLines();
  // One round trip. Returns false, having done nothing, once `mark`'s lines are all there.
  bool FetchSomeLines(uint64_t mark, const Meanwhile& meanwhile = nullptr);
  void FetchAllLines() {
    for (const uint64_t mark = MarkLines(); FetchSomeLines(mark);) {
    }
  }

 private:
  struct LinesOfFile {
    CodeFileRef file;
    // Sorted, so that neighbours in the file are asked for together.
    std::vector<uint64_t> offsets;
    size_t fetched = 0;
  };

  void WantLines(CodeAddress address, Site& site);

  HelperClient& client_;
  std::vector<CodeFileRef> wanting_lines_;
  std::deque<LinesOfFile> marked_lines_;
  // How many have ever left `marked_lines_`.
  uint64_t finished_lines_ = 0;
  uint64_t batch_ = 1;
  std::vector<CodeFile*> waiting_;
};

}  // namespace tracerd::inline stacks
