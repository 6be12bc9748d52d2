#include "daemon/stacks/helper/open_files.h"

#include <malloc.h>

namespace tracerd::inline stacks {
namespace {

constexpr size_t kMaxFiles = 256;
// Files in steady use may take this multiple of the limit. Parsing two large ones in turn, for
// every batch of samples, would cost far more than their memory does.
constexpr size_t kBusyAllowance = 8;
constexpr uint64_t kBusyNs = 2 * kSecond;

size_t BytesOf(const OpenFile& file) {
  return file.jit_map.names().memory_bytes() + (file.binary ? file.binary->memory_bytes() : 0);
}

}  // namespace

OpenFile& OpenFiles::Use(uint64_t key) {
  OpenFile& file = files_[key];
  file.last_use_ns = NowNs();
  return file;
}

void OpenFiles::Trim() {
  size_t bytes = 0;
  for (const auto& [key, file] : files_) bytes += BytesOf(file);
  const size_t bytes_before = bytes;
  while (files_.size() > 1 && (bytes > max_bytes_ || files_.size() > kMaxFiles)) {
    const auto oldest = std::ranges::min_element(
        files_, {}, [](const auto& entry) { return entry.second.last_use_ns; });
    const bool busy = NowNs() - oldest->second.last_use_ns < kBusyNs;
    if (busy && bytes / kBusyAllowance <= max_bytes_ && files_.size() <= kMaxFiles) break;
    bytes -= BytesOf(oldest->second);
    files_.erase(oldest);
  }
  if (bytes_before - bytes > max_bytes_ / 8) malloc_trim(0);

  // A long session soon needs little of the files that it has read.
  if (NowNs() < next_release_ns_) return;
  next_release_ns_ = NowNs() + kReleasePeriodNs;
  for (const auto& [key, file] : files_) {
    if (file.binary) file.binary->ReleasePages();
  }
}

}  // namespace tracerd::inline stacks
