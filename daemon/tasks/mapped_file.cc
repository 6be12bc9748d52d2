#include "daemon/tasks/mapped_file.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <atomic>

#include "daemon/policy/access.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline tasks {
namespace {

uint64_t NextKey() {
  static std::atomic<uint64_t> last{0};
  return ++last;
}

bool HasInode(int fd, const Inode& inode) {
  struct stat info{};
  if (fstat(fd, &info) != 0 || !S_ISREG(info.st_mode) || info.st_ino != inode.number) return false;
  if (info.st_dev == inode.device) return true;
  // On overlayfs and btrfs, stat reports the device of a layer or subvolume, while a mapping
  // reports the superblock's.
  struct statfs system{};
  return fstatfs(fd, &system) == 0 &&
         (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

StatusOr<Fd> OpenThroughProcess(const MappedFile::Sighting& seen, const Inode& inode) {
  // O_PATH first, since merely opening a device has effects.
  ASSIGN_OR_RETURN(
      const Fd found,
      Open(fmt::format("/proc/{}/map_files/{:x}-{:x}", seen.pid, seen.start, seen.end), O_PATH));
  if (!HasInode(found.get(), inode)) return NotFound("another file is mapped there now");
  return Open(fmt::format("/proc/self/fd/{}", found.get()), O_RDONLY | O_NONBLOCK);
}

// A time in the future comes from a wrong clock, and proves nothing.
bool IsBetweenThenAndNow(int64_t wall_ns, uint64_t then_ns) {
  const int64_t monotonic_ns = wall_ns - WallOffsetNs();
  return monotonic_ns > static_cast<int64_t>(then_ns) &&
         monotonic_ns <= static_cast<int64_t>(NowNs());
}

}  // namespace

MappedFile::MappedFile(Kind kind, std::string path, Inode inode)
    : kind_(kind), path_(std::move(path)), inode_(inode), key_(NextKey()) {}

MappedFile::Version MappedFile::Version::Of(int fd) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return {};
  return {info.st_mtim.tv_sec * static_cast<int64_t>(kSecond) + info.st_mtim.tv_nsec, info.st_size};
}

StatusOr<Fd> MappedFile::Open(const Caller& caller) const {
  if (kind_ != kFile) return NotFound("{} is not a file", Printable(path_));
  {
    const absl::MutexLock lock(&mutex_);
    if (held_.valid() && Version::Of(held_.get()) == version_) return Duplicate(held_.get());
    if (held_.valid()) return Failed("{} has changed since it was mapped", Printable(path_));
  }
  return Find(caller);
}

StatusOr<Fd> MappedFile::Find(const Caller& caller) const {
  const Sighting seen = [this] {
    const absl::MutexLock lock(&mutex_);
    return sighting_;
  }();
  if (auto file = OpenThroughProcess(seen, inode_); file.ok()) return file;

  // A deleted file's inode number is soon used again, often by its replacement.
  const auto is_the_one = [&](const StatusOr<Fd>& file) {
    return file.ok() && HasInode(file->get(), inode_) &&
           !IsBetweenThenAndNow(Version::Of(file->get()).modified_ns, seen.time_ns);
  };
  if (seen.root != nullptr) {
    if (auto file = OpenInRootAsCaller(caller, seen.root->get(), path_); is_the_one(file)) {
      return file;
    }
  }
  if (auto file = OpenAsCaller(caller, 0, path_); is_the_one(file)) return file;
  return NotFound("the file that was mapped as {} is gone or cannot be read", Printable(path_));
}

std::shared_ptr<const Fd> MappedFile::root() const {
  const absl::MutexLock lock(&mutex_);
  return sighting_.root;
}

}  // namespace tracerd::inline tasks
