// Keeps a JitMap in step with its file. Some runtimes append to the file, and others rewrite it.
#pragma once

#include <sys/stat.h>

#include "lib/base/status.h"
#include "lib/binary/jit_map.h"

namespace tracerd::inline binary {

// Changes whenever the file's content may have changed.
struct JitMapVersion {
  uint64_t inode = 0;
  uint64_t bytes = 0;
  int64_t changed_ns = 0;

  static JitMapVersion Of(const struct stat& facts);
  bool operator==(const JitMapVersion&) const = default;
};

class JitMapFile {
 public:
  Status Update(int fd);
  const JitMap& names() const { return names_; }

 private:
  bool WasOnlyAppendedTo(int fd, const JitMapVersion& now) const;

  JitMap names_;
  // The version of the file that has been read.
  JitMapVersion version_;
  // The last bytes read, to tell an append from a rewrite.
  std::string tail_;
};

}  // namespace tracerd::inline binary
