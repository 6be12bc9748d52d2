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
  HelperClient(const Caller& caller, const SymbolizerOptions& options)
      : caller_(caller),
        options_(options),
        helper_(HelperProcess::For(caller)),
        slow_helper_(HelperProcess::ForSlowNames(caller)),
        indexes_(caller) {}

  StatusOr<std::string> Ask(CodeFile& file, std::string_view name, std::string_view body) {
    return Ask(*helper_, file, name, body, nullptr);
  }
  // Adds the record's `wanted_offsets` to its sites, or else sets its failure.
  void FetchSites(CodeFile& file);
  // Fetches the names and source lines of the first few `offsets`, and returns how many it has
  // dealt with. `meanwhile` may call all but this.
  size_t FetchLines(CodeFile& file, std::span<const uint64_t> offsets, const Meanwhile& meanwhile);
  // Call once per batch that uses the file. Clears a failure that is due for a retry, and checks
  // whether a JIT map has changed.
  void Refresh(CodeFile& file);
  // For a record that is being dropped. Its sites are kept for later sessions.
  void Forget(const FileRecord& record);

  void FlushNotes(BatchBuilder& builder) { notes_.Flush(builder); }

 private:
  // A file, with the debug files that have been attached to it so far.
  struct Opening {
    FileFacts facts;
    std::string debug_identities;
    // The path of the last one, beside which the next may lie.
    std::string referrer;
  };

  StatusOr<std::string> Ask(HelperProcess& helper, CodeFile& file, std::string_view name,
                            std::string_view body, const Meanwhile& meanwhile);
  StatusOr<std::string> AskOnce(HelperProcess& helper, CodeFile& file, std::string_view name,
                                std::string_view body, const Meanwhile& meanwhile)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(helper.mutex());
  Status Open(HelperProcess& helper, CodeFile& file, const Meanwhile& meanwhile)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(helper.mutex());
  // Says whether it found one.
  StatusOr<bool> AttachDebugFile(HelperProcess& helper, const CodeFile& file, Opening& opening,
                                 const Meanwhile& meanwhile)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(helper.mutex());
  Status LoadKeptIndex(CodeFile& file);
  Status FetchSome(CodeFile& file, std::span<const uint64_t> offsets);
  void Fail(FileRecord& record, const Status& status);
  void OpenJitMap(CodeFile& file);
  void RefreshJitMap(CodeFile& file);
  StatusOr<Fd> OpenIn(const RootDirectory& root, const std::string& path) const;

  const Caller caller_;
  const SymbolizerOptions options_;
  const std::shared_ptr<HelperProcess> helper_;
  const std::shared_ptr<HelperProcess> slow_helper_;
  KeptIndexes indexes_;
  NoteList notes_;
};

}  // namespace tracerd::inline stacks
