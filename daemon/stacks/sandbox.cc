#include "daemon/stacks/sandbox.h"

#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>

#include "daemon/stacks/channel.h"
#include "lib/base/units.h"

namespace tracerd::inline stacks {
namespace {

constexpr rlim_t kMaxMemory = kHasShadowMemory ? RLIM_INFINITY : 2 * kGiB;
constexpr rlim_t kMaxFds = 16;

Status Limit(int resource, rlim_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(most, limit.rlim_max);
  return setrlimit(resource, &limit) == 0 ? OkStatus() : ErrnoError(errno, "cannot set a limit");
}

// The helper must not be able to write to the daemon's log.
Status CloseStandardStreams() {
  ASSIGN_OR_RETURN(const Fd null, Open("/dev/null", O_RDWR));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), stream);
  return OkStatus();
}

Status DropPrivileges(uid_t uid, gid_t gid) {
  const bool changed =
      setgroups(0, nullptr) == 0 && setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0;
  // An unprivileged daemon cannot change user, so the failure matters only for root.
  if (!changed && (getuid() == 0 || geteuid() == 0)) {
    return ErrnoError(errno, "cannot become uid {}", uid);
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  // Not dumpable, since it may hold files that other processes of its uid cannot read.
  if (prctl(PR_SET_DUMPABLE, 0) != 0 || syscall(SYS_capset, &header, none) != 0) {
    return ErrnoError(errno, "cannot drop capabilities");
  }
  return OkStatus();
}

Status FilterSystemCalls() {
  const std::unique_ptr<void, void (*)(scmp_filter_ctx)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                                seccomp_release);
  if (!filter) return Failed("cannot make a seccomp filter");
  int error = 0;
  const auto allow = [&](int call, std::initializer_list<scmp_arg_cmp> tests = {}) {
    if (error != 0) return;
    error = seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, tests.size(), tests.begin());
  };
  for (const int call :
       {SCMP_SYS(pread64), SCMP_SYS(close), SCMP_SYS(fstat), SCMP_SYS(poll), SCMP_SYS(ppoll),
        SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(getrandom),
        SCMP_SYS(clock_gettime), SCMP_SYS(alarm), SCMP_SYS(setitimer), SCMP_SYS(restart_syscall),
        SCMP_SYS(rt_sigreturn), SCMP_SYS(getrusage), SCMP_SYS(exit), SCMP_SYS(exit_group)}) {
    allow(call);
  }
  for (const int call : {SCMP_SYS(sendmsg), SCMP_SYS(recvmsg)}) {
    allow(call, {{0, SCMP_CMP_EQ, kHelperSocket}});
  }
  // Shared memory would not count against the limit.
  allow(SCMP_SYS(mmap), {{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0},
                         {3, SCMP_CMP_MASKED_EQ, MAP_SHARED | MAP_GROWSDOWN, 0}});
  // A read-only shared mapping is harmless: the helper gets its files read-only, and can open no
  // other.
  allow(SCMP_SYS(mmap), {{2, SCMP_CMP_EQ, PROT_READ}, {3, SCMP_CMP_EQ, MAP_SHARED}});
  allow(SCMP_SYS(fcntl), {{1, SCMP_CMP_EQ, F_GETFD}});
  allow(SCMP_SYS(fcntl), {{1, SCMP_CMP_EQ, F_GETFL}});
  // The C library's fstat.
  allow(SCMP_SYS(newfstatat), {{3, SCMP_CMP_EQ, AT_EMPTY_PATH}});
  if (kHasShadowMemory) {
    // What a sanitizer needs to keep its books, and to write a report.
    for (const int call :
         {SCMP_SYS(write), SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(futex),
          SCMP_SYS(sched_yield), SCMP_SYS(sigaltstack), SCMP_SYS(rt_sigprocmask)}) {
      allow(call);
    }
  }
  // Loading it also sets no_new_privs.
  if (error == 0) error = seccomp_load(filter.get());
  return error == 0 ? OkStatus() : ErrnoError(-error, "cannot load a seccomp filter");
}

}  // namespace

Status EnterSandbox(uid_t uid, gid_t gid, void (*before_filter)()) {
  // Where memory runs out, the kernel should take this process and not the daemon.
  WriteFile("/proc/self/oom_score_adj", "1000").IgnoreError();
  if (chdir("/") != 0) return ErrnoError(errno, "cannot leave the working directory");
  RETURN_IF_ERROR(CloseStandardStreams());
  RETURN_IF_ERROR(Limit(RLIMIT_DATA, kMaxMemory));
  RETURN_IF_ERROR(Limit(RLIMIT_NOFILE, kMaxFds));
  RETURN_IF_ERROR(Limit(RLIMIT_CORE, 0));
  RETURN_IF_ERROR(DropPrivileges(uid, gid));
  if (before_filter != nullptr) before_filter();
  return FilterSystemCalls();
}

}  // namespace tracerd::inline stacks
