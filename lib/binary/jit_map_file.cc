#include "lib/binary/jit_map_file.h"

#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"

namespace tracerd::inline binary {
namespace {

constexpr uint64_t kMaxMapBytes = 1 * kGiB;
constexpr size_t kReadBytes = 64 * kKiB;
// A map may grow all the time, so only its end is compared. A rewrite that changes the length of
// any earlier line moves that end.
constexpr size_t kMaxTailBytes = 256 * kKiB;

std::string ReadAt(int fd, uint64_t offset, size_t size) {
  std::string bytes(size, 0);
  bytes.resize(std::max<ssize_t>(pread(fd, bytes.data(), size, static_cast<off_t>(offset)), 0));
  return bytes;
}

}  // namespace

JitMapVersion JitMapVersion::Of(const struct stat& facts) {
  return {
      .inode = facts.st_ino,
      .bytes = static_cast<uint64_t>(facts.st_size),
      .changed_ns = facts.st_ctim.tv_sec * static_cast<int64_t>(kSecond) + facts.st_ctim.tv_nsec};
}

bool JitMapFile::WasOnlyAppendedTo(int fd, const JitMapVersion& now) const {
  return now.inode == version_.inode && now.bytes > version_.bytes &&
         ReadAt(fd, version_.bytes - tail_.size(), tail_.size()) == tail_;
}

Status JitMapFile::Update(int fd) {
  struct stat facts;
  if (fstat(fd, &facts) != 0) return ErrnoError(errno, "cannot read the map");
  const JitMapVersion now = JitMapVersion::Of(facts);
  if (now == version_) return OkStatus();
  if (now.bytes > kMaxMapBytes) return Exhausted("it is larger than {}", FormatSize(kMaxMapBytes));
  if (!WasOnlyAppendedTo(fd, now)) *this = JitMapFile();
  version_ = {.inode = now.inode, .bytes = version_.bytes, .changed_ns = now.changed_ns};
  while (version_.bytes < now.bytes) {
    const std::string bytes =
        ReadAt(fd, version_.bytes, std::min<uint64_t>(kReadBytes, now.bytes - version_.bytes));
    if (bytes.empty()) break;
    names_.Append(bytes);
    version_.bytes += bytes.size();
    tail_ += bytes;
    tail_.erase(0, tail_.size() - std::min(tail_.size(), kMaxTailBytes));
  }
  return OkStatus();
}

}  // namespace tracerd::inline binary
