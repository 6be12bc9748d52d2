#include "daemon/kernel/syscalls/constants.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>

#include "lib/base/status.h"

namespace tracerd::inline kernel_syscalls {
namespace {

// The values are the host's, which 32-bit programs on x86-64 share.
#define NAMED(constant) {static_cast<uint32_t>(constant), #constant}

// The C library of a 64-bit program defines O_LARGEFILE as 0.
#if defined(__aarch64__)
constexpr uint32_t kLargeFile = 0400000;
#else
constexpr uint32_t kLargeFile = 0100000;
#endif

constexpr Constant kOpenFlagsChoices[] = {NAMED(O_RDONLY), NAMED(O_WRONLY), NAMED(O_RDWR)};
constexpr Constant kOpenFlags[] = {NAMED(O_CREAT),    NAMED(O_EXCL),
                                   NAMED(O_NOCTTY),   NAMED(O_TRUNC),
                                   NAMED(O_APPEND),   NAMED(O_NONBLOCK),
                                   NAMED(O_SYNC),     NAMED(O_DSYNC),
                                   NAMED(O_DIRECT),   {kLargeFile, "O_LARGEFILE"},
                                   NAMED(O_NOFOLLOW), NAMED(O_NOATIME),
                                   NAMED(O_CLOEXEC),  NAMED(O_PATH),
                                   NAMED(O_TMPFILE),  NAMED(O_DIRECTORY),
                                   NAMED(FASYNC)};
constexpr Constant kFdFlags[] = {NAMED(O_NONBLOCK), NAMED(O_DIRECT), NAMED(O_CLOEXEC)};
constexpr Constant kEpollCreateFlags[] = {NAMED(EPOLL_CLOEXEC)};
constexpr Constant kEventfdFlags[] = {NAMED(EFD_SEMAPHORE), NAMED(EFD_CLOEXEC),
                                      NAMED(EFD_NONBLOCK)};
constexpr Constant kTimerfdFlags[] = {NAMED(TFD_CLOEXEC), NAMED(TFD_NONBLOCK)};
constexpr Constant kInotifyFlags[] = {NAMED(IN_NONBLOCK), NAMED(IN_CLOEXEC)};
constexpr Constant kSignalfdFlags[] = {NAMED(SFD_CLOEXEC), NAMED(SFD_NONBLOCK)};
constexpr Constant kDescriptorFlags[] = {NAMED(FD_CLOEXEC)};
constexpr Constant kAtFlags[] = {NAMED(AT_SYMLINK_NOFOLLOW), NAMED(AT_REMOVEDIR),
                                 NAMED(AT_SYMLINK_FOLLOW),   NAMED(AT_NO_AUTOMOUNT),
                                 NAMED(AT_EMPTY_PATH),       NAMED(AT_STATX_FORCE_SYNC),
                                 NAMED(AT_STATX_DONT_SYNC),  NAMED(AT_RECURSIVE)};
constexpr Constant kAccessFlags[] = {NAMED(AT_SYMLINK_NOFOLLOW), NAMED(AT_EACCESS),
                                     NAMED(AT_EMPTY_PATH)};
constexpr Constant kAccessMode[] = {NAMED(F_OK), NAMED(R_OK), NAMED(W_OK), NAMED(X_OK)};
constexpr Constant kRenameFlags[] = {NAMED(RENAME_NOREPLACE), NAMED(RENAME_EXCHANGE),
                                     NAMED(RENAME_WHITEOUT)};
constexpr Constant kWhence[] = {NAMED(SEEK_SET), NAMED(SEEK_CUR), NAMED(SEEK_END), NAMED(SEEK_DATA),
                                NAMED(SEEK_HOLE)};
constexpr Constant kFileTypeChoices[] = {NAMED(S_IFREG), NAMED(S_IFDIR), NAMED(S_IFLNK),
                                         NAMED(S_IFCHR), NAMED(S_IFBLK), NAMED(S_IFIFO),
                                         NAMED(S_IFSOCK)};
constexpr Constant kFileType[] = {NAMED(S_ISUID), NAMED(S_ISGID), NAMED(S_ISVTX)};
constexpr Constant kFlockOperation[] = {NAMED(LOCK_SH), NAMED(LOCK_EX), NAMED(LOCK_NB),
                                        NAMED(LOCK_UN)};
constexpr Constant kFileAdvice[] = {NAMED(POSIX_FADV_NORMAL),     NAMED(POSIX_FADV_RANDOM),
                                    NAMED(POSIX_FADV_SEQUENTIAL), NAMED(POSIX_FADV_WILLNEED),
                                    NAMED(POSIX_FADV_DONTNEED),   NAMED(POSIX_FADV_NOREUSE)};
constexpr Constant kFcntlCommand[] = {
    NAMED(F_DUPFD),      NAMED(F_GETFD),     NAMED(F_SETFD),         NAMED(F_GETFL),
    NAMED(F_SETFL),      NAMED(F_GETLK),     NAMED(F_SETLK),         NAMED(F_SETLKW),
    NAMED(F_SETOWN),     NAMED(F_GETOWN),    NAMED(F_SETSIG),        NAMED(F_GETSIG),
    NAMED(F_OFD_GETLK),  NAMED(F_OFD_SETLK), NAMED(F_OFD_SETLKW),    NAMED(F_SETLEASE),
    NAMED(F_GETLEASE),   NAMED(F_NOTIFY),    NAMED(F_DUPFD_CLOEXEC), NAMED(F_SETPIPE_SZ),
    NAMED(F_GETPIPE_SZ), NAMED(F_ADD_SEALS), NAMED(F_GET_SEALS)};
constexpr Constant kIoctlRequest[] = {
    NAMED(TCGETS),      NAMED(TCSETS),        NAMED(TCSETSW),      NAMED(TCSETSF),
    NAMED(TCFLSH),      NAMED(TIOCSCTTY),     NAMED(TIOCGPGRP),    NAMED(TIOCSPGRP),
    NAMED(TIOCOUTQ),    NAMED(TIOCGWINSZ),    NAMED(TIOCSWINSZ),   NAMED(TIOCNOTTY),
    NAMED(TIOCGPTN),    NAMED(TIOCSPTLCK),    NAMED(FIONREAD),     NAMED(FIONBIO),
    NAMED(FIOCLEX),     NAMED(FIONCLEX),      NAMED(FIOASYNC),     {_IOW(0x94, 9, int), "FICLONE"},
    NAMED(SIOCGIFNAME), NAMED(SIOCGIFCONF),   NAMED(SIOCGIFFLAGS), NAMED(SIOCGIFADDR),
    NAMED(SIOCGIFMTU),  NAMED(SIOCGIFHWADDR), NAMED(SIOCGIFINDEX)};
constexpr Constant kPollEvents[] = {NAMED(POLLIN),     NAMED(POLLPRI),    NAMED(POLLOUT),
                                    NAMED(POLLERR),    NAMED(POLLHUP),    NAMED(POLLNVAL),
                                    NAMED(POLLRDNORM), NAMED(POLLRDBAND), NAMED(POLLWRNORM),
                                    NAMED(POLLWRBAND), NAMED(POLLRDHUP)};
constexpr Constant kEpollOperation[] = {NAMED(EPOLL_CTL_ADD), NAMED(EPOLL_CTL_DEL),
                                        NAMED(EPOLL_CTL_MOD)};
constexpr Constant kEpollFlags[] = {NAMED(EPOLLIN),     NAMED(EPOLLPRI),     NAMED(EPOLLOUT),
                                    NAMED(EPOLLERR),    NAMED(EPOLLHUP),     NAMED(EPOLLRDNORM),
                                    NAMED(EPOLLWRNORM), NAMED(EPOLLRDHUP),   NAMED(EPOLLEXCLUSIVE),
                                    NAMED(EPOLLWAKEUP), NAMED(EPOLLONESHOT), NAMED(EPOLLET)};
constexpr Constant kFamily[] = {
    NAMED(AF_UNSPEC), NAMED(AF_UNIX),      NAMED(AF_INET), NAMED(AF_INET6), NAMED(AF_NETLINK),
    NAMED(AF_PACKET), NAMED(AF_BLUETOOTH), NAMED(AF_ALG),  NAMED(AF_VSOCK), NAMED(AF_XDP)};
constexpr Constant kSocketTypeChoices[] = {NAMED(SOCK_STREAM),    NAMED(SOCK_DGRAM),
                                           NAMED(SOCK_RAW),       NAMED(SOCK_RDM),
                                           NAMED(SOCK_SEQPACKET), NAMED(SOCK_PACKET)};
constexpr Constant kSocketType[] = {NAMED(SOCK_CLOEXEC), NAMED(SOCK_NONBLOCK)};
constexpr Constant kSocketFlags[] = {NAMED(SOCK_CLOEXEC), NAMED(SOCK_NONBLOCK)};
constexpr Constant kIpProtocol[] = {NAMED(IPPROTO_IP),  NAMED(IPPROTO_ICMP),   NAMED(IPPROTO_TCP),
                                    NAMED(IPPROTO_UDP), NAMED(IPPROTO_ICMPV6), NAMED(IPPROTO_SCTP),
                                    NAMED(IPPROTO_RAW), NAMED(IPPROTO_MPTCP)};
constexpr Constant kMessageFlags[] = {
    NAMED(MSG_OOB),        NAMED(MSG_PEEK),     NAMED(MSG_DONTROUTE), NAMED(MSG_CTRUNC),
    NAMED(MSG_TRUNC),      NAMED(MSG_DONTWAIT), NAMED(MSG_EOR),       NAMED(MSG_WAITALL),
    NAMED(MSG_CONFIRM),    NAMED(MSG_ERRQUEUE), NAMED(MSG_NOSIGNAL),  NAMED(MSG_MORE),
    NAMED(MSG_WAITFORONE), NAMED(MSG_ZEROCOPY), NAMED(MSG_FASTOPEN),  NAMED(MSG_CMSG_CLOEXEC)};
constexpr Constant kSocketLevel[] = {NAMED(SOL_IP),   NAMED(SOL_SOCKET), NAMED(SOL_TCP),
                                     NAMED(SOL_IPV6), NAMED(SOL_PACKET), NAMED(SOL_NETLINK),
                                     NAMED(SOL_TLS)};
constexpr Constant kSocketOptions[] = {
    NAMED(SO_REUSEADDR), NAMED(SO_TYPE),        NAMED(SO_ERROR),        NAMED(SO_BROADCAST),
    NAMED(SO_SNDBUF),    NAMED(SO_RCVBUF),      NAMED(SO_KEEPALIVE),    NAMED(SO_PRIORITY),
    NAMED(SO_LINGER),    NAMED(SO_REUSEPORT),   NAMED(SO_PASSCRED),     NAMED(SO_PEERCRED),
    NAMED(SO_RCVTIMEO),  NAMED(SO_SNDTIMEO),    NAMED(SO_BINDTODEVICE), NAMED(SO_ACCEPTCONN),
    NAMED(SO_PEERSEC),   NAMED(SO_SNDBUFFORCE), NAMED(SO_RCVBUFFORCE),  NAMED(SO_MARK),
    NAMED(SO_PROTOCOL),  NAMED(SO_DOMAIN),      NAMED(SO_ZEROCOPY)};
constexpr Constant kTcpOptions[] = {
    NAMED(TCP_NODELAY),   NAMED(TCP_MAXSEG),     NAMED(TCP_CORK),         NAMED(TCP_KEEPIDLE),
    NAMED(TCP_KEEPINTVL), NAMED(TCP_KEEPCNT),    NAMED(TCP_DEFER_ACCEPT), NAMED(TCP_INFO),
    NAMED(TCP_QUICKACK),  NAMED(TCP_CONGESTION), NAMED(TCP_USER_TIMEOUT), NAMED(TCP_FASTOPEN),
    NAMED(TCP_ULP)};
constexpr Constant kIpOptions[] = {NAMED(IP_TOS),
                                   NAMED(IP_TTL),
                                   NAMED(IP_PKTINFO),
                                   NAMED(IP_MTU_DISCOVER),
                                   NAMED(IP_RECVERR),
                                   NAMED(IP_FREEBIND),
                                   NAMED(IP_BIND_ADDRESS_NO_PORT),
                                   NAMED(IP_ADD_MEMBERSHIP)};
constexpr Constant kIpv6Options[] = {NAMED(IPV6_RECVERR), NAMED(IPV6_V6ONLY),
                                     NAMED(IPV6_RECVPKTINFO), NAMED(IPV6_TCLASS)};
constexpr Constant kShutdownMode[] = {NAMED(SHUT_RD), NAMED(SHUT_WR), NAMED(SHUT_RDWR)};
constexpr Constant kCloneBits[] = {NAMED(CLONE_VM),
                                   NAMED(CLONE_FS),
                                   NAMED(CLONE_FILES),
                                   NAMED(CLONE_SIGHAND),
                                   NAMED(CLONE_PIDFD),
                                   NAMED(CLONE_PTRACE),
                                   NAMED(CLONE_VFORK),
                                   NAMED(CLONE_PARENT),
                                   NAMED(CLONE_THREAD),
                                   NAMED(CLONE_NEWNS),
                                   NAMED(CLONE_SYSVSEM),
                                   NAMED(CLONE_SETTLS),
                                   NAMED(CLONE_PARENT_SETTID),
                                   NAMED(CLONE_CHILD_CLEARTID),
                                   NAMED(CLONE_UNTRACED),
                                   NAMED(CLONE_CHILD_SETTID),
                                   NAMED(CLONE_NEWCGROUP),
                                   NAMED(CLONE_NEWUTS),
                                   NAMED(CLONE_NEWIPC),
                                   NAMED(CLONE_NEWUSER),
                                   NAMED(CLONE_NEWPID),
                                   NAMED(CLONE_NEWNET),
                                   NAMED(CLONE_IO),
                                   NAMED(CLONE_NEWTIME)};
constexpr Constant kWaitOptions[] = {NAMED(WNOHANG),    NAMED(WEXITED),    NAMED(WSTOPPED),
                                     NAMED(WCONTINUED), NAMED(WNOWAIT),    NAMED(__WCLONE),
                                     NAMED(__WALL),     NAMED(__WNOTHREAD)};
constexpr Constant kIdType[] = {NAMED(P_ALL), NAMED(P_PID), NAMED(P_PGID), NAMED(P_PIDFD)};
constexpr Constant kMaskChange[] = {NAMED(SIG_BLOCK), NAMED(SIG_UNBLOCK), NAMED(SIG_SETMASK)};
constexpr Constant kActionFlags[] = {
    {0x04000000, "SA_RESTORER"}, NAMED(SA_ONSTACK), NAMED(SA_RESTART),   NAMED(SA_NODEFER),
    NAMED(SA_RESETHAND),         NAMED(SA_SIGINFO), NAMED(SA_NOCLDSTOP), NAMED(SA_NOCLDWAIT)};
constexpr Constant kProtection[] = {NAMED(PROT_NONE), NAMED(PROT_READ),      NAMED(PROT_WRITE),
                                    NAMED(PROT_EXEC), NAMED(PROT_GROWSDOWN), NAMED(PROT_GROWSUP)};
constexpr Constant kMapFlagsChoices[] = {NAMED(MAP_SHARED), NAMED(MAP_PRIVATE),
                                         NAMED(MAP_SHARED_VALIDATE)};
constexpr Constant kMapFlags[] = {
    NAMED(MAP_FIXED),          NAMED(MAP_ANONYMOUS), NAMED(MAP_NORESERVE), NAMED(MAP_POPULATE),
    NAMED(MAP_NONBLOCK),       NAMED(MAP_GROWSDOWN), NAMED(MAP_DENYWRITE), NAMED(MAP_EXECUTABLE),
    NAMED(MAP_LOCKED),         NAMED(MAP_STACK),     NAMED(MAP_HUGETLB),   NAMED(MAP_SYNC),
    NAMED(MAP_FIXED_NOREPLACE)};
constexpr Constant kRemapFlags[] = {NAMED(MREMAP_MAYMOVE), NAMED(MREMAP_FIXED),
                                    NAMED(MREMAP_DONTUNMAP)};
constexpr Constant kMemoryAdvice[] = {
    NAMED(MADV_NORMAL),        NAMED(MADV_RANDOM),        NAMED(MADV_SEQUENTIAL),
    NAMED(MADV_WILLNEED),      NAMED(MADV_DONTNEED),      NAMED(MADV_FREE),
    NAMED(MADV_REMOVE),        NAMED(MADV_DONTFORK),      NAMED(MADV_DOFORK),
    NAMED(MADV_MERGEABLE),     NAMED(MADV_UNMERGEABLE),   NAMED(MADV_HUGEPAGE),
    NAMED(MADV_NOHUGEPAGE),    NAMED(MADV_DONTDUMP),      NAMED(MADV_DODUMP),
    NAMED(MADV_WIPEONFORK),    NAMED(MADV_COLD),          NAMED(MADV_PAGEOUT),
    NAMED(MADV_POPULATE_READ), NAMED(MADV_POPULATE_WRITE)};
constexpr Constant kFutexCommand[] = {NAMED(FUTEX_WAIT),
                                      NAMED(FUTEX_WAKE),
                                      NAMED(FUTEX_REQUEUE),
                                      NAMED(FUTEX_CMP_REQUEUE),
                                      NAMED(FUTEX_WAKE_OP),
                                      NAMED(FUTEX_LOCK_PI),
                                      NAMED(FUTEX_UNLOCK_PI),
                                      NAMED(FUTEX_TRYLOCK_PI),
                                      NAMED(FUTEX_WAIT_BITSET),
                                      NAMED(FUTEX_WAKE_BITSET),
                                      NAMED(FUTEX_WAIT_REQUEUE_PI),
                                      NAMED(FUTEX_CMP_REQUEUE_PI),
                                      NAMED(FUTEX_LOCK_PI2)};
constexpr Constant kClock[] = {NAMED(CLOCK_REALTIME),
                               NAMED(CLOCK_MONOTONIC),
                               NAMED(CLOCK_PROCESS_CPUTIME_ID),
                               NAMED(CLOCK_THREAD_CPUTIME_ID),
                               NAMED(CLOCK_MONOTONIC_RAW),
                               NAMED(CLOCK_REALTIME_COARSE),
                               NAMED(CLOCK_MONOTONIC_COARSE),
                               NAMED(CLOCK_BOOTTIME),
                               NAMED(CLOCK_REALTIME_ALARM),
                               NAMED(CLOCK_BOOTTIME_ALARM),
                               NAMED(CLOCK_TAI)};
constexpr Constant kTimerFlags[] = {NAMED(TIMER_ABSTIME)};
constexpr Constant kResource[] = {
    NAMED(RLIMIT_CPU),      NAMED(RLIMIT_FSIZE), NAMED(RLIMIT_DATA),   NAMED(RLIMIT_STACK),
    NAMED(RLIMIT_CORE),     NAMED(RLIMIT_RSS),   NAMED(RLIMIT_NPROC),  NAMED(RLIMIT_NOFILE),
    NAMED(RLIMIT_MEMLOCK),  NAMED(RLIMIT_AS),    NAMED(RLIMIT_LOCKS),  NAMED(RLIMIT_SIGPENDING),
    NAMED(RLIMIT_MSGQUEUE), NAMED(RLIMIT_NICE),  NAMED(RLIMIT_RTPRIO), NAMED(RLIMIT_RTTIME)};
constexpr Constant kRandomFlags[] = {NAMED(GRND_NONBLOCK), NAMED(GRND_RANDOM),
                                     NAMED(GRND_INSECURE)};
constexpr Constant kPrctlOption[] = {NAMED(PR_SET_PDEATHSIG),
                                     NAMED(PR_GET_PDEATHSIG),
                                     NAMED(PR_GET_DUMPABLE),
                                     NAMED(PR_SET_DUMPABLE),
                                     NAMED(PR_GET_KEEPCAPS),
                                     NAMED(PR_SET_KEEPCAPS),
                                     NAMED(PR_SET_NAME),
                                     NAMED(PR_GET_NAME),
                                     NAMED(PR_GET_SECCOMP),
                                     NAMED(PR_SET_SECCOMP),
                                     NAMED(PR_CAPBSET_READ),
                                     NAMED(PR_CAPBSET_DROP),
                                     NAMED(PR_GET_SECUREBITS),
                                     NAMED(PR_SET_SECUREBITS),
                                     NAMED(PR_SET_TIMERSLACK),
                                     NAMED(PR_SET_MM),
                                     NAMED(PR_SET_CHILD_SUBREAPER),
                                     NAMED(PR_SET_NO_NEW_PRIVS),
                                     NAMED(PR_GET_NO_NEW_PRIVS),
                                     NAMED(PR_SET_THP_DISABLE),
                                     NAMED(PR_CAP_AMBIENT),
                                     NAMED(PR_SET_PTRACER),
                                     NAMED(PR_SET_VMA)};
constexpr Constant kArchCode[] = {{0x1001, "ARCH_SET_GS"},
                                  {0x1002, "ARCH_SET_FS"},
                                  {0x1003, "ARCH_GET_FS"},
                                  {0x1004, "ARCH_GET_GS"}};

constexpr Constants kAll[] = {{"open_flags", kOpenFlagsChoices, O_ACCMODE, kOpenFlags},
                              {"fd_flags", {}, 0, kFdFlags},
                              {"epoll_create_flags", {}, 0, kEpollCreateFlags},
                              {"eventfd_flags", {}, 0, kEventfdFlags},
                              {"timerfd_flags", {}, 0, kTimerfdFlags},
                              {"inotify_flags", {}, 0, kInotifyFlags},
                              {"signalfd_flags", {}, 0, kSignalfdFlags},
                              {"descriptor_flags", {}, 0, kDescriptorFlags},
                              {"at_flags", {}, 0, kAtFlags},
                              {"access_flags", {}, 0, kAccessFlags},
                              {"access_mode", {}, 0, kAccessMode},
                              {"rename_flags", {}, 0, kRenameFlags},
                              {"whence", kWhence},
                              {"file_type", kFileTypeChoices, S_IFMT, kFileType},
                              {"flock_operation", {}, 0, kFlockOperation},
                              {"file_advice", kFileAdvice},
                              {"fcntl_command", kFcntlCommand},
                              {"ioctl_request", kIoctlRequest},
                              {"poll_events", {}, 0, kPollEvents},
                              {"epoll_operation", kEpollOperation},
                              {"epoll_flags", {}, 0, kEpollFlags},
                              {"family", kFamily},
                              {"socket_type", kSocketTypeChoices, 0xf, kSocketType},
                              {"socket_flags", {}, 0, kSocketFlags},
                              {"ip_protocol", kIpProtocol},
                              {"message_flags", {}, 0, kMessageFlags},
                              {"socket_level", kSocketLevel},
                              {"SOL_SOCKET", kSocketOptions},
                              {"SOL_TCP", kTcpOptions},
                              {"SOL_IP", kIpOptions},
                              {"SOL_IPV6", kIpv6Options},
                              {"shutdown_mode", kShutdownMode},
                              {"clone_bits", {}, 0, kCloneBits},
                              {"wait_options", {}, 0, kWaitOptions},
                              {"id_type", kIdType},
                              {"mask_change", kMaskChange},
                              {"action_flags", {}, 0, kActionFlags},
                              {"protection", {}, 0, kProtection},
                              {"map_flags", kMapFlagsChoices, MAP_TYPE, kMapFlags},
                              {"remap_flags", {}, 0, kRemapFlags},
                              {"memory_advice", kMemoryAdvice},
                              {"futex_command", kFutexCommand},
                              {"clock", kClock},
                              {"timer_flags", {}, 0, kTimerFlags},
                              {"resource", kResource},
                              {"random_flags", {}, 0, kRandomFlags},
                              {"prctl_option", kPrctlOption},
                              {"arch_code", kArchCode}};

// The kernel's own codes, which a tracer sees before a signal is handled.
constexpr struct {
  int error;
  std::string_view name, description;
} kKernelErrors[] = {{512, "ERESTARTSYS", "To be restarted if SA_RESTART is set"},
                     {513, "ERESTARTNOINTR", "To be restarted"},
                     {514, "ERESTARTNOHAND", "To be restarted if no handler"},
                     {516, "ERESTART_RESTARTBLOCK", "Interrupted by signal"},
                     {524, "ENOTSUPP", "Operation is not supported"}};

}  // namespace

void Constants::Append(std::string& text, uint32_t value) const {
  const size_t start = text.size();
  const auto add = [&](std::string_view name) {
    if (text.size() != start) text += '|';
    text += name;
  };
  uint32_t rest = value;
  if (const auto choice = std::ranges::find(choices, value & choice_mask, &Constant::value);
      choice != choices.end()) {
    add(choice->name);
    rest &= ~choice_mask;
  }
  for (const Constant& flag : flags) {
    if (flag.value == 0 ? value != 0 : (rest & flag.value) != flag.value) continue;
    add(flag.name);
    rest &= ~flag.value;
  }
  if (rest != 0) add(fmt::format("{:#x}", rest));
  if (text.size() == start) text += '0';
}

std::span<const Constants> AllConstants() { return kAll; }

const Constants& ConstantsOf(std::string_view type) {
  return *std::ranges::find(kAll, type, &Constants::type);
}

void AppendSignal(std::string& text, uint32_t signal) {
  constexpr uint32_t kFirstRealTime = 32, kLast = 64;
  if (signal == 0 || signal > kLast) {
    text += std::to_string(static_cast<int32_t>(signal));
  } else if (signal >= kFirstRealTime) {
    text +=
        signal == kFirstRealTime ? "SIGRTMIN" : fmt::format("SIGRT_{}", signal - kFirstRealTime);
  } else {
    text.append("SIG").append(signal == SIGIO ? "IO" : sigabbrev_np(static_cast<int>(signal)));
  }
}

ErrorName NameOfError(int error) {
  if (const char* name = strerrorname_np(error)) return {name, strerrordesc_np(error)};
  for (const auto& known : kKernelErrors) {
    if (known.error == error) return {std::string(known.name), std::string(known.description)};
  }
  return {fmt::format("ERRNO_{}", error), "Unknown error"};
}

}  // namespace tracerd::inline kernel_syscalls
