// Caches one Symbolizer's files. All FileCaches together stay within `symbol_cache_bytes`.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <tuple>

#include "daemon/stacks/code_file.h"
#include "lib/base/clock.h"

namespace tracerd::inline stacks {

class FileCache {
 public:
  // `on_evict` is called with each evicted file.
  explicit FileCache(std::function<void(const FileRecord&)> on_evict)
      : on_evict_(std::move(on_evict)) {}
  FileCache(const FileCache&) = delete;
  FileCache& operator=(const FileCache&) = delete;
  ~FileCache();

  CodeFileRef AddFile(Fd fd, std::string_view path, RootDirectory root, v1::Module::Kind kind);
  CodeFileRef AddJitMap(pid_t pid, uid_t owner, RootDirectory root);

  // Evicts the least recently used files until the cache fits. Invalidates pointers to Sites.
  void Trim();

 private:
  // Device, inode, size, modification time, and path.
  using Identity = std::tuple<uint64_t, uint64_t, int64_t, int64_t, std::string>;

  CodeFileRef Add(Identity identity, v1::Module::Kind kind, Fd fd, RootDirectory root);
  void Evict(size_t max_bytes);
  void Charge(size_t bytes);

  std::function<void(const FileRecord&)> on_evict_;
  absl::flat_hash_map<Identity, std::shared_ptr<FileRecord>> records_;
  // It starts from the time, since a history on disk has the numbers of earlier sessions.
  uint64_t jit_maps_ = ClockNs(CLOCK_REALTIME) / kMicrosecond;
  size_t sweep_at_ = 0;
  size_t charged_bytes_ = 0;
};

}  // namespace tracerd::inline stacks
