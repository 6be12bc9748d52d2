// The daemon's side of the symbol helper's protocol. It opens files in the helper on demand, finds
// their debug files, and decides when to retry after a failure.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/stacks/code_file.h"
#include "daemon/stacks/helper_process.h"
#include "daemon/stacks/note_list.h"

namespace tracerd::inline stacks {

bool StartsLikeElf(int fd);

class HelperClient {
 public:
  HelperClient(const Caller& caller, bool lines)
      : caller_(caller), lines_(lines), helper_(HelperProcess::For(caller)), indexes_(caller) {}

  StatusOr<std::string> Ask(CodeFile& file, std::string_view name, std::string_view body);
  // Adds the record's `wanted_offsets` to its sites, or else sets its failure.
  void FetchSites(CodeFile& file);
  // Fetches the source lines of the first few `offsets`, and returns how many it has dealt with.
  size_t FetchLines(CodeFile& file, std::span<const uint64_t> offsets);
  // Call once per batch that uses the file. Clears a failure that is due for a retry, and checks
  // whether a JIT map has changed.
  void Refresh(CodeFile& file);
  // For a record that is being dropped. Its sites are kept for later sessions.
  void Forget(const FileRecord& record);

  void FlushNotes(BatchBuilder& builder) { notes_.Flush(builder); }

 private:
  StatusOr<std::string> AskOnce(CodeFile& file, std::string_view name, std::string_view body)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(helper_->mutex());
  Status Open(CodeFile& file) ABSL_EXCLUSIVE_LOCKS_REQUIRED(helper_->mutex());
  // Gives the path of the file that it attached, if any.
  StatusOr<std::optional<std::string>> AttachDebugFile(CodeFile& file, const std::string& referrer)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(helper_->mutex());
  Status LoadKeptIndex(CodeFile& file);
  Status FetchSome(CodeFile& file, std::span<const uint64_t> offsets);
  void Fail(FileRecord& record, const Status& status);
  void OpenJitMap(CodeFile& file);
  void RefreshJitMap(CodeFile& file);
  StatusOr<Fd> OpenIn(const RootDirectory& root, const std::string& path) const;

  const Caller caller_;
  const bool lines_;
  const std::shared_ptr<HelperProcess> helper_;
  KeptIndexes indexes_;
  NoteList notes_;
};

}  // namespace tracerd::inline stacks
