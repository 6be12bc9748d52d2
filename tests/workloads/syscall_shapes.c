// syscall_shapes MODE [ARGUMENT]: makes system calls that are hard to read.
//
//   common        the calls that programs use most, in an empty folder, between two calls of umask
//   absent PATH   opens PATH, and runs it with the argument "cold", from pages not yet in memory
//   threads N     N threads; after the gate, thread i calls lseek(100, i, SEEK_SET)
//   i386          32-bit calls, on x86-64
//   hidden        lseek(100, 1), lseek(100, 2) while it is not dumpable, and lseek(100, 3)
//   mixed         a failing call, a quick one and a sleep of 200 ms
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

enum { kFd = 100, kPageBytes = 65536 };

static void UseFiles(void) {
  char text[64];
  struct stat about;
  struct iovec whole = {"vector", 6};
  const int fd = open("file", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
  write(fd, "a \"line\"\n\0011\377", 12);
  writev(fd, &whole, 1);
  pwrite(fd, "more than the thirty-two bytes that are shown", 45, 100);
  lseek(fd, -3, SEEK_END);
  read(fd, text, sizeof(text));
  pread(fd, text, 4, 2);
  fstat(fd, &about);
  ftruncate(fd, 7);
  fsync(fd);
  fchmod(fd, 04755);
  flock(fd, LOCK_EX | LOCK_NB);
  posix_fadvise(fd, 0, 4096, POSIX_FADV_DONTNEED);
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  fcntl(fd, F_SETFL, O_NONBLOCK | O_APPEND);
  close(dup3(fd, 50, O_CLOEXEC));
  mkdir("folder", 0750);
  const int folder = open("folder", O_RDONLY | O_DIRECTORY);
  symlinkat("../file", folder, "link");
  readlinkat(folder, "link", text, sizeof(text));
  fstatat(folder, "link", &about, AT_SYMLINK_NOFOLLOW);
  stat("/dev/null", &about);
  faccessat(folder, "missing", R_OK | X_OK, 0);
  renameat2(folder, "link", folder, "moved", RENAME_NOREPLACE);
  unlinkat(folder, "moved", 0);
  unlinkat(AT_FDCWD, "folder", AT_REMOVEDIR);
  getcwd(text, 1);
  chdir("missing");
  munmap(mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0), 4096);
  unlink("file");
}

static void UseSockets(void) {
  int pair[2], yes = 1;
  char text[8];
  const struct sockaddr_un local = {AF_UNIX, "missing"};
  const struct sockaddr_in v4 = {AF_INET, htons(0), {htonl(INADDR_LOOPBACK)}, {0}};
  const struct sockaddr_in6 v6 = {AF_INET6, htons(8080), 0, IN6ADDR_LOOPBACK_INIT, 0};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair);
  send(pair[0], "ping", 4, MSG_NOSIGNAL);
  recv(pair[1], text, sizeof(text), MSG_DONTWAIT);
  recv(pair[1], text, sizeof(text), MSG_DONTWAIT);
  shutdown(pair[0], SHUT_WR);
  (void)connect(socket(AF_UNIX, SOCK_DGRAM, 0), &local, sizeof(local));
  const int server = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, IPPROTO_TCP);
  setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  (void)bind(server, &v4, sizeof(v4));
  listen(server, 5);
  accept4(server, NULL, NULL, SOCK_CLOEXEC);
  (void)connect(-1, &v6, sizeof(v6));
  struct epoll_event event = {EPOLLIN | EPOLLET, {.u64 = 7}};
  const int waiter = epoll_create1(EPOLL_CLOEXEC);
  epoll_ctl(waiter, EPOLL_CTL_ADD, eventfd(1, EFD_NONBLOCK), &event);
  epoll_wait(waiter, &event, 1, 0);
  pipe2(pair, O_CLOEXEC);
}

static void UseMessages(void) {
  int pair[2];
  char text[64] = "what the buffer held before";
  struct iovec whole = {text, sizeof(text)};
  struct mmsghdr messages[2] = {{.msg_hdr = {.msg_iov = &whole, .msg_iovlen = 1}}};
  messages[1] = messages[0];
  socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
  send(pair[0], "ping", 4, 0);
  recvmmsg(pair[1], messages, 2, MSG_DONTWAIT, NULL);
  recvmmsg(pair[1], messages, 2, MSG_DONTWAIT, NULL);
  sendmmsg(pair[0], messages, 1, 0);
  recvmmsg(pair[1], messages, 1, 0, NULL);
}

// The child has ended, and is still to be waited for.
static void LeaveChild(int is_killed) {
  const pid_t child = fork();
  if (child == 0 && is_killed) raise(SIGKILL);
  if (child == 0) _exit(3);
  siginfo_t info;
  Require(waitid(P_PID, child, &info, WEXITED | WNOWAIT) == 0, "waitid");
}

static void WaitForChildren(void) {
  siginfo_t info = {0};
  struct rusage usage;
  waitid(P_ALL, 0, &info, WEXITED);
  syscall(SYS_waitid, P_ALL, 0, &info, WEXITED, &usage);
  waitid(P_ALL, 0, &info, WEXITED);
}

static void UseSignalsAndTime(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  sigaddset(&set, SIGCHLD);
  sigprocmask(SIG_BLOCK, &set, &set);
  signal(SIGPIPE, SIG_IGN);
  kill(getpid(), SIGUSR1);
  const struct timespec brief = {0, 1000};
  clock_nanosleep(CLOCK_MONOTONIC, 0, &brief, NULL);
  static int word;
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &brief);
  const struct rlimit none = {0, 0};
  setrlimit(RLIMIT_CORE, &none);
  madvise(NULL, 0, MADV_DONTNEED);
  int status;
  waitpid(-1, &status, WNOHANG);
}

// Strings in a file's page that this process has mapped, and never touched.
static const char* Cold(const char* text) {
  const int fd = memfd_create("cold", 0);
  Require(write(fd, text, strlen(text) + 1) > 0, "write");
  return mmap(NULL, kPageBytes, PROT_READ, MAP_PRIVATE, fd, 0);
}

static pthread_barrier_t start;

static void* SeekOnce(void* index) {
  pthread_barrier_wait(&start);
  lseek(kFd, (long)index, SEEK_SET);
  return NULL;
}

static void RunThreads(long count) {
  pthread_t* threads = calloc(count, sizeof(*threads));
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 2 * kPageBytes);
  pthread_barrier_init(&start, NULL, count + 1);
  for (long i = 0; i < count; ++i) {
    Require(pthread_create(&threads[i], &small, SeekOnce, (void*)i) == 0, "pthread_create");
  }
  WaitAtGate();
  pthread_barrier_wait(&start);
  for (long i = 0; i < count; ++i) pthread_join(threads[i], NULL);
  free(threads);
}

#if defined(__x86_64__)
static void Call32(long number, long a, long b, long c, long d, long e) {
  __asm__ volatile("int $0x80"
                   : "+a"(number)
                   : "b"(a), "c"(b), "d"(c), "S"(d), "D"(e)
                   : "memory", "r8", "r9", "r10", "r11");
}

static void Make32BitCalls(void) {
  enum { kGetppid = 64, kSocketcall = 102, kLlseek = 140, kOpenat = 295, kSocket = 1 };
  char* low = mmap(NULL, kPageBytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
  Call32(kGetppid, 0, 0, 0, 0, 0);
  Call32(kOpenat, AT_FDCWD, (long)strcpy(low, "/missing32"), O_RDONLY, 0, 0);
  Call32(kLlseek, kFd, 1, 2, (long)low, SEEK_SET);
  const int arguments[] = {AF_UNIX, SOCK_DGRAM, 0};
  Call32(kSocketcall, kSocket, (long)memcpy(low, arguments, sizeof(arguments)), 0, 0, 0);
}
#endif

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  Require(dup2(open("/dev/null", O_RDONLY), kFd) == kFd, "/dev/null");
  if (strcmp(mode, "threads") == 0) {
    RunThreads(NumberArgument(argc, argv, 2, 1));
    return 0;
  }
  WaitAtGate();
  if (strcmp(mode, "common") == 0) {
    LeaveChild(/*is_killed=*/0);
    LeaveChild(/*is_killed=*/1);
    umask(022);
    UseFiles();
    UseSockets();
    UseMessages();
    WaitForChildren();
    UseSignalsAndTime();
    umask(022);
  } else if (strcmp(mode, "absent") == 0 && argc > 2) {
    syscall(SYS_openat, AT_FDCWD, Cold(argv[2]), O_RDONLY);
    const char* words[] = {argv[2], Cold("cold"), NULL};
    syscall(SYS_execve, Cold(argv[2]), words, NULL);
#if defined(__x86_64__)
  } else if (strcmp(mode, "i386") == 0) {
    Make32BitCalls();
#endif
  } else if (strcmp(mode, "hidden") == 0) {
    for (long offset = 1; offset <= 3; ++offset) {
      prctl(PR_SET_DUMPABLE, offset != 2);
      lseek(kFd, offset, SEEK_SET);
    }
  } else if (strcmp(mode, "mixed") == 0) {
    lseek(-1, 1, SEEK_SET);
    lseek(kFd, 2, SEEK_SET);
    usleep(200000);
  }
  return 0;
}
