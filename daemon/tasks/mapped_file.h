// A file that a process has mapped. It is identified by inode, since a path can come to mean
// another file.
#pragma once

#include <absl/synchronization/mutex.h>
#include <sys/types.h>

#include <memory>
#include <string>

#include "daemon/policy/caller.h"
#include "lib/base/fd.h"

namespace tracerd::inline tasks {

// As the kernel gives it in an MMAP2 record and in /proc/PID/maps.
struct Inode {
  uint64_t device = 0;
  uint64_t number = 0;
};

// Shared by all of a session's mappings of the same content. Thread-safe.
class MappedFile {
 public:
  // kAnonymous is memory with no file behind it, such as a JIT's code; "[heap]" and "[stack]" too.
  enum Kind { kFile, kVdso, kAnonymous };

  // Where the file was last seen mapped, so that it can be opened through /proc/PID/map_files.
  struct Sighting {
    pid_t pid = 0;
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t time_ns = 0;
    // The process's root directory, which stays usable after the process exits. May be null.
    std::shared_ptr<const Fd> root;
  };

  MappedFile(Kind kind, std::string path, Inode inode);

  Kind kind() const { return kind_; }
  // The path as the mapping process sees it.
  const std::string& path() const { return path_; }
  const Inode& inode() const { return inode_; }
  // A non-zero id that this daemon never reuses, and so a safe key for caches.
  uint64_t key() const { return key_; }

  // A new fd of the very file that was mapped, even if it has been replaced or deleted since; never
  // of another file at its path.
  StatusOr<Fd> Open(const Caller& caller) const;
  // The root directory for resolving paths inside the file, such as a debug link. May be null.
  std::shared_ptr<const Fd> root() const;

 private:
  friend class MappedFiles;
  struct Version {
    int64_t modified_ns = 0;
    int64_t bytes = 0;
    bool operator==(const Version&) const = default;
    static Version Of(int fd);
  };

  StatusOr<Fd> Find(const Caller& caller) const;

  const Kind kind_;
  const std::string path_;
  const Inode inode_;
  const uint64_t key_;

  mutable absl::Mutex mutex_;
  Sighting sighting_ ABSL_GUARDED_BY(mutex_);
  // Opened as soon as the mapping is seen, since the process may exit at any time.
  Fd held_ ABSL_GUARDED_BY(mutex_);
  Version version_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tracerd::inline tasks
