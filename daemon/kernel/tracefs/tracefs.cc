#include "daemon/kernel/tracefs/tracefs.h"

#include <absl/synchronization/mutex.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>

namespace tracerd::inline tracefs {
namespace {

StatusOr<Fd> OpenRoot() {
  if (StatusOr<Fd> mounted = Open("/sys/kernel/tracing", O_RDONLY | O_DIRECTORY); mounted.ok()) {
    struct statfs about{};
    if (fstatfs(mounted->get(), &about) == 0 && about.f_type == TRACEFS_MAGIC &&
        (about.f_flags & ST_RDONLY) == 0) {
      return mounted;
    }
  }
  // No mount options: all tracefs mounts share one superblock, so options would change every mount.
  const Fd context(fsopen("tracefs", FSOPEN_CLOEXEC));
  if (!context.valid() && errno == ENODEV) {
    return Unsupported("this kernel has no tracefs: it needs CONFIG_FTRACE and CONFIG_TRACING");
  }
  if (context.valid() && fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0) {
    const Fd mount(fsmount(context.get(), FSMOUNT_CLOEXEC, 0));
    if (mount.valid()) return OpenAt(mount.get(), ".", O_RDONLY | O_DIRECTORY);
  }
  return ErrnoError(errno,
                    "tracefs is not usable at /sys/kernel/tracing, and tracerd cannot mount "
                    "it (that takes root with CAP_SYS_ADMIN)");
}

StatusOr<Fd> OpenControl(int directory, const std::string& path) {
  const auto open = [&] { return OpenAt(directory, path, O_WRONLY | O_APPEND); };
  StatusOr<Fd> file = open();
  // Linux 5.10 marks this one read-only by mistake, and the daemon has no CAP_DAC_OVERRIDE.
  if (ErrnoOf(file.status()) == EACCES && path.ends_with("buffer_percent") &&
      fchmodat(directory, path.c_str(), 0644, 0) == 0) {
    file = open();
    fchmodat(directory, path.c_str(), 0444, 0);
  }
  return file;
}

}  // namespace

StatusOr<int> TracefsRoot() {
  static absl::Mutex mutex(absl::kConstInit);
  static int root = -1;
  const absl::MutexLock lock(&mutex);
  if (root < 0) {
    ASSIGN_OR_RETURN(Fd opened, OpenRoot());
    root = opened.Release();
  }
  return root;
}

StatusOr<std::string> ReadTracefs(const std::string& path) {
  ASSIGN_OR_RETURN(const int root, TracefsRoot());
  return ReadFileAt(root, path);
}

Status WriteControl(int directory, const std::string& path, std::string_view text) {
  ASSIGN_OR_RETURN(const Fd file, OpenControl(directory, path));
  // Some files take one word at a time, and say how much of the text that was.
  while (!text.empty()) {
    const ssize_t written = write(file.get(), text.data(), text.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0)
      return ErrnoError(written < 0 ? errno : EIO, "cannot set {} in tracefs", path);
    text.remove_prefix(std::min<size_t>(written, text.size()));
  }
  return OkStatus();
}

Status ClearControl(int directory, const std::string& path) {
  return OpenAt(directory, path, O_WRONLY | O_TRUNC).status();
}

bool ControlExists(int directory, const std::string& path) {
  return faccessat(directory, path.c_str(), F_OK, AT_EACCESS) == 0;
}

Status RetryWhileBusy(const std::function<Status()>& remove) {
  Status status = remove();
  for (useconds_t wait_us = 1'000; ErrnoOf(status) == EBUSY && wait_us < 2'000'000; wait_us *= 2) {
    usleep(wait_us);
    status = remove();
  }
  return status;
}

}  // namespace tracerd::inline tracefs
