// Does a known number of the things that `tracerctl watch` shows. Its first argument says which.
// flags: -D_GNU_SOURCE -pthread -static
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

enum { kRequestBytes = 1000, kReplyBytes = 3000, kBlockBytes = 4096 };

// Child N exits with N modulo 3.
static void Spawn(char* self, long count) {
  for (long i = 0; i < count; ++i) {
    char number[32];
    snprintf(number, sizeof(number), "%ld", i);
    char* const arguments[] = {self, "child", number, NULL};
    const pid_t child = vfork();
    if (child == 0) _exit(execv(self, arguments));
    Require(waitpid(child, NULL, 0) == child, "waitpid");
  }
}

static void* Wait(void* name) {
  pthread_setname_np(pthread_self(), name);
  for (;;) pause();
}

// Each child's threads all end at once, with the status 7.
static void ExitTogether(long count) {
  for (long i = 0; i < count; ++i) {
    if (fork() == 0) {
      pthread_t thread;
      for (int j = 0; j < 4; ++j) pthread_create(&thread, NULL, Wait, "waiter");
      _exit(7);
    }
    wait(NULL);
  }
}

static void Open(const char* path) {
  const struct open_how how = {.flags = O_RDWR | O_APPEND};
  open(path, O_RDONLY);
  Require(creat(path, 0600) >= 0, "creat");
  Require(syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how)) >= 0, "openat2");
}

static int Listen(struct sockaddr_in* address) {
  *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(*address);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  Require(bind(listener, (void*)address, size) == 0 && listen(listener, 8) == 0, "listen");
  getsockname(listener, (void*)address, &size);
  return listener;
}

static int Connect(const struct sockaddr_in* address) {
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  return connect(client, (void*)address, sizeof(*address)) == 0 ? client : -1;
}

static void Pass(int from, int to, size_t size) {
  static char bytes[kReplyBytes];
  Require(send(from, bytes, size, 0) == (ssize_t)size, "send");
  Require(recv(to, bytes, size, MSG_WAITALL) == (ssize_t)size, "recv");
}

// Then one more connect is refused.
static void Talk(long count) {
  struct sockaddr_in address;
  const int listener = Listen(&address);
  for (long i = 0; i < count; ++i) {
    const int client = Connect(&address), server = accept(listener, NULL, NULL);
    Pass(client, server, kRequestBytes);
    Pass(server, client, kReplyBytes);
    close(client);
    char byte;
    Require(read(server, &byte, 1) == 0, "the end of the request");
    close(server);
  }
  shutdown(listener, SHUT_RDWR);
  Require(Connect(&address) < 0, "a closed port");
  fprintf(stderr, "port %d\n", ntohs(address.sin_port));
}

// A second connect from the same port fails, and the first is reset before it is accepted.
static void FailToTalk(void) {
  struct sockaddr_in address, own = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int listener = Listen(&address), on = 1;
  int clients[2];
  for (int i = 0; i < 2; ++i) {
    socklen_t size = sizeof(own);
    clients[i] = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(clients[i], SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    Require(bind(clients[i], (void*)&own, size) == 0, "bind");
    getsockname(clients[i], (void*)&own, &size);
    Require(connect(clients[i], (void*)&address, size) == -i, "connect");
  }
  const struct linger at_once = {1, 0};
  setsockopt(clients[0], SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
  close(clients[0]);
  char byte;
  Require(read(accept(listener, NULL, NULL), &byte, 1) < 0, "a reset");
}

static unsigned Retransmits(int socket) {
  struct tcp_info info;
  socklen_t size = sizeof(info);
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_total_retrans;
}

// The connection is made before the gate. Its server then drops packets until one is sent again.
static void Retransmit(void) {
  struct sockaddr_in address;
  const int listener = Listen(&address);
  const int client = Connect(&address), server = accept(listener, NULL, NULL);
  WaitAtGate();
  int least_ttl = 255;
  Require(setsockopt(server, IPPROTO_IP, IP_MINTTL, &least_ttl, sizeof(least_ttl)) == 0, "ttl");
  char byte = 0;
  Require(write(client, &byte, 1) == 1, "write");
  while (Retransmits(client) == 0) usleep(10000);
  least_ttl = 0;
  setsockopt(server, IPPROTO_IP, IP_MINTTL, &least_ttl, sizeof(least_ttl));
  Require(read(server, &byte, 1) == 1, "read");
  fprintf(stderr, "port %d\n", ntohs(address.sin_port));
}

// Writes each of the first blocks, and reads every second one.
static void UseDisk(const char* device, long count) {
  static _Alignas(kBlockBytes) char block[kBlockBytes];
  const int disk = open(device, O_RDWR | O_DIRECT);
  for (long i = 0; i < count; ++i) {
    const off_t offset = i % 1024 * kBlockBytes;
    Require(pwrite(disk, block, kBlockBytes, offset) == kBlockBytes, device);
    Require(i % 2 == 1 || pread(disk, block, kBlockBytes, offset) == kBlockBytes, device);
  }
}

// One flush comes alone, and another after a write that must be durable.
static void FlushDisk(const char* device, long count) {
  static _Alignas(kBlockBytes) char block[kBlockBytes];
  const int disk = open(device, O_RDWR | O_DIRECT | O_DSYNC);
  for (long i = 0; i < count; ++i) {
    Require(fdatasync(disk) == 0 && pwrite(disk, block, kBlockBytes, 0) == kBlockBytes, device);
  }
}

// One child is killed, and the other faults.
static void Signal(void) {
  const pid_t killed = fork();
  if (killed == 0) pause();
  kill(killed, SIGTERM);
  wait(NULL);
  if (fork() == 0)
    *(volatile char*)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
  wait(NULL);
}

static void UseAllMemory(void) {
  while (mmap(NULL, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) !=
         MAP_FAILED) {
  }
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  const long count = NumberArgument(argc, argv, 2, 1);
  if (strcmp(mode, "child") == 0) return (int)(count % 3);
  if (strcmp(mode, "retransmit") == 0) {
    Retransmit();
    return 0;
  }
  WaitAtGate();
  if (strcmp(mode, "spawn") == 0) Spawn(argv[0], count);
  if (strcmp(mode, "threads") == 0) ExitTogether(count);
  if (strcmp(mode, "open") == 0) Open(argv[2]);
  if (strcmp(mode, "tcp") == 0) Talk(count);
  if (strcmp(mode, "tcp-failures") == 0) FailToTalk();
  if (strcmp(mode, "disk") == 0) UseDisk(argv[3], count);
  if (strcmp(mode, "flush") == 0) FlushDisk(argv[3], count);
  if (strcmp(mode, "signal") == 0) Signal();
  if (strcmp(mode, "oom") == 0) UseAllMemory();
  for (long i = 0; strcmp(mode, "naps") == 0 && i < count; ++i) usleep(20000);
  return 0;
}
