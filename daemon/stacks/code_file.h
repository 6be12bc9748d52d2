// The definition of CodeFile, private to this folder.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/stacks/jit_mappings.h"
#include "daemon/stacks/kept_indexes.h"
#include "daemon/stacks/site_cache.h"
#include "daemon/stacks/symbolizer.h"
#include "lib/binary/jit_map_file.h"

namespace tracerd::inline stacks {

// Reserved file keys for BatchBuilder::Frame. Real files get higher keys.
inline constexpr uint64_t kUnmappedFrameKey = 0;
inline constexpr uint64_t kHiddenKernelFrameKey = 1;
inline constexpr uint64_t kKernelFrameKey = 2;
uint64_t NewFileKey();

struct RuntimeKind;

// Everything cached about a file. It outlives the CodeFile, in case another process maps the file.
struct FileRecord {
  // Identifies the file in requests to the helper.
  const uint64_t key = NewFileKey();
  // Identifies the file to a BatchBuilder. It changes when frames already sent become outdated.
  uint64_t frame_key = key;
  v1::Module::Kind kind = v1::Module::FILE;
  std::string path;
  std::weak_ptr<CodeFile> handle;
  // The file's module id in the builder, valid for the frame key and segment in the next field.
  uint32_t module_id = 0;
  std::pair<uint64_t, uint64_t> module_id_holds_for;

  // Set once the helper has opened the file.
  std::optional<FileFacts> facts;
  // Set once the file has been searched for a managed runtime; null if it holds none.
  std::optional<const RuntimeKind*> runtime;
  SiteCache sites;
  std::vector<uint64_t> wanted_offsets;
  // Source lines are wanted, and the helper has DWARF for the file, on which it has not failed.
  bool gets_lines = false;
  // Names come with the rules even if they are slow, since something cannot wait for them.
  bool needs_names_at_once = false;
  std::vector<uint64_t> wanted_lines;
  uint64_t last_batch = 0;
  // Set once the file has been looked for among the kept indexes. See KeptIndexes.
  std::optional<KeptIndexes::Key> index_key;
  // The identities of the debug files that the helper was last given.
  std::string debug_identities;
  // Those have changed since the first sites were fetched, so the sites are not to be kept.
  bool is_mixed = false;

  // Why the file's frames have no names. Unless it is NAMED, the helper is not asked about the
  // file.
  v1::Frame::Unnamed failure = v1::Frame::NAMED;
  uint64_t retry_ns = kNever;
  int helper_failures = 0;
  bool lines_failed = false;

  // Tells JIT maps apart; 0 for any other file.
  uint64_t jit_number = 0;
  // For a JIT map: who may have written it, and its version when `sites` was last cleared.
  uid_t jit_owner = 0;
  JitMapVersion jit_version;
  // For a JIT map: the addresses still without a name, each with whether the map existed then, and
  // the version of the map in which they were last looked up.
  absl::flat_hash_set<std::pair<uint64_t, bool>> nameless;
  JitMapVersion nameless_version;
  JitMappings jit_mappings;
};

class CodeFile {
 public:
  CodeFile(Fd fd, RootDirectory root, std::shared_ptr<FileRecord> record)
      : fd_(std::move(fd)), root_(std::move(root)), record_(std::move(record)) {}

  // -1 if it could not be opened, or is a JIT map that does not exist yet.
  int fd() const { return fd_.get(); }
  void set_fd(Fd fd) { fd_ = std::move(fd); }
  bool is_probe_page() const { return record_->kind == v1::Module::UNKNOWN; }
  const RootDirectory& root() const { return root_; }
  FileRecord& record() const { return *record_; }

 private:
  Fd fd_;
  RootDirectory root_;
  std::shared_ptr<FileRecord> record_;
};

}  // namespace tracerd::inline stacks
