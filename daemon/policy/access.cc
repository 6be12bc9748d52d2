#include "daemon/policy/access.h"

#include <linux/capability.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/host/proc.h"
#include "daemon/policy/login_capabilities.h"
#include "lib/base/text.h"

namespace tracerd::inline policy {
namespace {

// Gives this thread alone the caller's rights to files. It uses raw system calls where glibc's
// wrappers would change every thread.
class FileIdentity {
 public:
  // The kernel knows the owner of a user namespace by the effective uid, not the one for files.
  explicit FileIdentity(const Caller& caller, bool as_namespace_owner = false) {
    if (caller.uid == own_uid_) return;
    groups_.resize(std::max(getgroups(0, nullptr), 0));
    getgroups(static_cast<int>(groups_.size()), groups_.data());
    assumed_ = syscall(SYS_capget, &header_, capabilities_) == 0;
    syscall(SYS_setfsgid, caller.gid);
    syscall(SYS_setfsuid, caller.uid);
    // CAP_SYS_PTRACE and CAP_SYS_ADMIN outlast setfsuid, and would open files in /proc.
    // The kernel shows a process there only to those who have every capability that it has.
    __user_cap_data_struct lowered[2] = {capabilities_[0], capabilities_[1]};
    lowered[0].effective = 0;
    lowered[1].effective &= kLoginCapabilities >> 32;
    ok_ = assumed_ && syscall(SYS_setgroups, caller.groups.size(), caller.groups.data()) == 0 &&
          syscall(SYS_setfsuid, -1) == caller.uid && syscall(SYS_setfsgid, -1) == caller.gid &&
          (!as_namespace_owner || syscall(SYS_setresuid, -1, caller.uid, -1) == 0) &&
          syscall(SYS_capset, &header_, lowered) == 0;
  }

  ~FileIdentity() {
    if (!assumed_) return;
    if (geteuid() != own_uid_) syscall(SYS_setresuid, -1, own_uid_, -1);
    syscall(SYS_setfsuid, own_uid_);
    syscall(SYS_setfsgid, getegid());
    syscall(SYS_capset, &header_, capabilities_);
    syscall(SYS_setgroups, groups_.size(), groups_.data());
  }

  bool ok() const { return ok_; }

 private:
  const uid_t own_uid_ = geteuid();
  __user_cap_header_struct header_{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct capabilities_[2] = {};
  std::vector<gid_t> groups_;
  bool assumed_ = false;
  bool ok_ = true;
};

Status Refuse(pid_t tid, std::string_view reason) {
  return Denied("process {} {}; scope own covers only your own processes, and the group tracer all",
                tid, reason);
}

// The path of the process's working directory, from its own root.
StatusOr<std::string> WorkingDirectory(pid_t pid) {
  ASSIGN_OR_RETURN(const std::string root, ReadLinkAt(AT_FDCWD, fmt::format("/proc/{}/root", pid)));
  ASSIGN_OR_RETURN(const std::string path, ReadLinkAt(AT_FDCWD, fmt::format("/proc/{}/cwd", pid)));
  return root != "/" && path.starts_with(root) ? path.substr(root.size()) : path;
}

}  // namespace

Status MayTrace(const Caller& caller, pid_t tid) {
  if (caller.has_host_scope()) return OkStatus();
  const auto status = ReadTaskStatus(tid);
  if (!status.ok() || status->exited()) return NotFound("there is no process {}", tid);
  if (status->uids[0] != caller.uid) return Refuse(tid, "belongs to another user");
  for (size_t i = 0; i < 3; ++i) {
    if (status->uids[i] != caller.uid) return Refuse(tid, "is set-uid");
    if (status->gids[i] != caller.gid) return Refuse(tid, "runs with another group");
  }
  const auto user_namespace = ReadNamespace(tid, "user");
  if (!user_namespace.ok()) return NotFound("there is no process {}", tid);
  // In a user namespace below the daemon's, capabilities give no rights over the host.
  const bool nested = *user_namespace != ReadNamespace(getpid(), "user").value_or(0);
  const uint64_t capabilities = nested ? 0 : status->permitted_capabilities;
  if ((capabilities & ~kLoginCapabilities) != 0) return Refuse(tid, "holds capabilities");

  // The kernel's own verdict covers what /proc does not show: dumpability, who owns a user
  // namespace, and security modules. Reading this link takes ptrace_may_access.
  const FileIdentity identity(caller, /*as_namespace_owner=*/nested);
  if (!identity.ok()) return Failed("the daemon cannot act as uid {}", caller.uid);
  const Status verdict = ReadLinkAt(AT_FDCWD, fmt::format("/proc/{}/exe", tid)).status();
  if (verdict.ok()) return verdict;
  if (absl::IsNotFound(verdict)) return NotFound("there is no process {}", tid);
  const uint64_t held = ReadTaskStatus(getpid()).value_or(TaskStatus()).permitted_capabilities;
  if ((capabilities & ~held) != 0) {
    return Denied(
        "process {} holds CAP_WAKE_ALARM, and the daemon needs it too to check the process", tid);
  }
  return Refuse(tid,
                nested ? "is not dumpable, or is in another's user namespace" : "is not dumpable");
}

StatusOr<Fd> OpenInRootAsCaller(const Caller& caller, int root, const std::string& path) {
  if (path.find('\0') != std::string::npos) return Invalid("a path cannot hold a NUL byte");
  // Opened before the identity changes: the daemon's /proc/self/fd is not the caller's to enter.
  ASSIGN_OR_RETURN(const Fd own_fds, Open("/proc/self/fd", O_PATH | O_DIRECTORY));
  const FileIdentity identity(caller);
  if (!identity.ok()) return Failed("the daemon cannot act as uid {}", caller.uid);

  // O_PATH first, since merely opening a device or a FIFO has effects.
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  Fd found;
  // EAGAIN means that a rename or a mount somewhere raced with the walk.
  for (int tries = 0; !found.valid() && (tries == 0 || (errno == EAGAIN && tries < 16)); ++tries) {
    found.Reset(static_cast<int>(syscall(SYS_openat2, root, path.c_str(), &how, sizeof(how))));
  }
  if (!found.valid()) return ErrnoError(errno, "cannot open {}", Printable(path));
  struct stat info{};
  if (fstat(found.get(), &info) != 0 || !S_ISREG(info.st_mode)) {
    return Failed("{} is not a regular file", Printable(path));
  }
  Fd file(openat(own_fds.get(), std::to_string(found.get()).c_str(),
                 O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file.valid()) return ErrnoError(errno, "cannot open {}", Printable(path));
  return file;
}

StatusOr<Fd> OpenAsCaller(const Caller& caller, pid_t pid, const std::string& path) {
  if (pid == 0 && !path.starts_with('/')) {
    return Invalid("{} must be an absolute path for this target", Printable(path));
  }
  const std::string root_path = pid == 0 ? "/" : fmt::format("/proc/{}/root", pid);
  ASSIGN_OR_RETURN(const Fd root, Open(root_path, O_PATH | O_DIRECTORY));
  if (path.starts_with('/')) return OpenInRootAsCaller(caller, root.get(), path);
  ASSIGN_OR_RETURN(const std::string directory, WorkingDirectory(pid));
  return OpenInRootAsCaller(caller, root.get(), directory + "/" + path);
}

}  // namespace tracerd::inline policy
