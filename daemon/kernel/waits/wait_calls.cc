#include "daemon/kernel/waits/wait_calls.h"

#include <utility>

#include "lib/base/text.h"

namespace tracerd::inline kernel_waits {
namespace {

constexpr std::pair<wait_call, std::string_view> kCalls[] = {
    {CALL_READ, "read readv pread64 preadv preadv2 recvfrom recvmsg recvmmsg splice tee"},
    {CALL_WRITE, "write writev pwrite64 pwritev pwritev2 sendto sendmsg sendmmsg sendfile"},
    {CALL_ON_FD,
     "fsync fdatasync sync_file_range syncfs fallocate ftruncate getdents getdents64 fstat "
     "copy_file_range readahead fadvise64 connect shutdown close"},
    {CALL_ACCEPT, "accept accept4"},
    {CALL_POLL, "poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2 io_uring_enter"},
    {CALL_FUTEX, "futex"},
    {CALL_LOCK, "flock fcntl semop semtimedop"},
    {CALL_CHILD, "wait4 waitid vfork clone clone3"},
    {CALL_SLEEP, "nanosleep clock_nanosleep restart_syscall"},
    {CALL_PAUSE, "pause rt_sigsuspend rt_sigtimedwait"},
    {CALL_KILL, "kill tkill tgkill pidfd_send_signal"},
    {CALL_DISK,
     "open openat openat2 creat stat lstat newfstatat statx access faccessat faccessat2 rename "
     "renameat renameat2 unlink unlinkat mkdir mkdirat rmdir link linkat symlink symlinkat "
     "readlink readlinkat truncate sync msync io_submit"},
    {CALL_MEMORY, "mmap munmap mremap mprotect madvise brk mlock mlock2 mlockall"},
    {CALL_NONE, "execve execveat exit exit_group"}};

}  // namespace

wait_call WaitCallNamed(std::string_view name) {
  static const auto& by_name = *[] {
    auto* map = new StringMap<wait_call>;
    for (const auto& [call, names] : kCalls) {
      for (const std::string_view each : Words(names)) map->emplace(each, call);
    }
    return map;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? CALL_OTHER : found->second;
}

}  // namespace tracerd::inline kernel_waits
