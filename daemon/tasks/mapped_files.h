// The files that a session's processes have mapped: one MappedFile per inode, opened early in case
// the process exits.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/mman.h>

#include <deque>
#include <memory>
#include <string_view>
#include <tuple>

#include "daemon/tasks/address_space.h"

namespace tracerd::inline tasks {

// A mapping as an MMAP2 record or a line of /proc/PID/maps describes it.
struct MappingReport {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  uint32_t protection = 0;
  Inode inode;
  std::string_view path;

  bool is_code() const { return (protection & PROT_EXEC) != 0; }
  MappedFile::Kind kind() const;
};

// Skips lines that it cannot read. The paths point into `text`.
std::vector<MappingReport> ParseProcMaps(std::string_view text);

class MappedFiles {
 public:
  // The most files that are held open; the rest are opened when needed, if they still can be.
  static constexpr size_t kMaxHeld = 128;
  static constexpr size_t kMaxRoots = 512;

  explicit MappedFiles(const Caller& caller) : caller_(caller) {}

  Mapping Resolve(const MappingReport& report, MappedFile::Sighting sighting, bool open_now);
  // Opens a process's root directory; null if the process has gone, or fds are scarce. Processes
  // with the same root share one fd.
  std::shared_ptr<const Fd> RootOf(pid_t pid);

 private:
  using FileKey = std::tuple<uint64_t, uint64_t, std::string>;
  using RootKey = std::tuple<uint64_t, uint64_t, uint64_t>;

  static bool WasRewritten(const MappedFile& file);
  static FileKey KeyOf(const MappedFile& file);
  void Hold(const std::shared_ptr<MappedFile>& file);
  void Forget(const MappedFile& file);

  const Caller& caller_;
  absl::flat_hash_map<FileKey, std::weak_ptr<MappedFile>> files_;
  size_t prune_at_ = 1024;
  // Oldest first.
  std::deque<std::shared_ptr<MappedFile>> held_;
  absl::flat_hash_map<RootKey, std::weak_ptr<const Fd>> roots_;
};

}  // namespace tracerd::inline tasks
