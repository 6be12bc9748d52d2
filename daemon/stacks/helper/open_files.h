// The files that the helper has parsed. The daemon opens one again if it has been evicted.
#pragma once

#include <absl/container/node_hash_map.h>

#include <memory>

#include "lib/base/clock.h"
#include "lib/binary/binary.h"
#include "lib/binary/jit_map_file.h"
#include "lib/runtimes/decoder.h"

namespace tracerd::inline stacks {

struct OpenFile {
  // One of the three.
  std::unique_ptr<Binary> binary;
  JitMapFile jit_map;
  std::unique_ptr<RuntimeDecoder> runtime;
  uint64_t last_use_ns = 0;
};

class OpenFiles {
 public:
  explicit OpenFiles(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Makes an empty one if there is none.
  OpenFile& Use(uint64_t key);
  void Close(uint64_t key) { files_.erase(key); }
  // Closes the least recently used, down to the limits. The last one used always stays.
  void Trim();

 private:
  static constexpr uint64_t kReleasePeriodNs = 10 * kSecond;

  size_t max_bytes_;
  uint64_t next_release_ns_ = NowNs() + kReleasePeriodNs;
  absl::node_hash_map<uint64_t, OpenFile> files_;
};

}  // namespace tracerd::inline stacks
