// slow_causes CAUSE ROUNDS [ARGUMENT]: is slow for one known cause, beside 100 idle threads. With 0
// rounds it goes on for ever. It prints the nanoseconds that the slow step took, that its whole
// life did, and that the rounds did; and then its schedstat. flags: -pthread
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "workload.h"

// Each stays a frame of its own.
#define STEP __attribute__((noinline, disable_tail_calls)) static void

enum { kIdleThreads = 100, kMillisecond = 1000000, kPage = 4096 };

static const char* argument;
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static sem_t asked, answered, never;
static int to_next = -1, from_next = -1;

static inline __attribute__((always_inline)) void Spin(int64_t ns) {
  const int64_t end_ns = ClockNs(CLOCK_THREAD_CPUTIME_ID) + ns;
  while (ClockNs(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
    for (volatile int i = 0; i < 20000; ++i) continue;
  }
}

static void Start(void* (*run)(void*), const char* name) {
  pthread_t thread;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 18);
  Require(pthread_create(&thread, &small, run, NULL) == 0, "pthread_create");
  pthread_setname_np(thread, name);
}

STEP wait_for_work(void) { sem_wait(&never); }
static void* Idle(void* unused) {
  sem_post(&answered);
  for (;;) wait_for_work();
  return unused;
}

STEP hot_function(void) { Spin(20 * kMillisecond); }
STEP light_work(void) { Spin(2 * kMillisecond); }
STEP nap(void) { usleep(30000); }

static void* Flush(void* unused) {
  while (sem_wait(&asked) == 0) {
    pthread_mutex_lock(&first);
    sem_post(&answered);
    nap();
    pthread_mutex_unlock(&first);
  }
  return unused;
}
static void StartFlusher(void) { Start(Flush, "flusher"); }
STEP update_cache(void) {
  sem_post(&asked);
  sem_wait(&answered);
  pthread_mutex_lock(&first);
  pthread_mutex_unlock(&first);
}

STEP ask_next(void) {
  char byte = 0;
  Require(write(to_next, &byte, 1) == 1 && read(from_next, &byte, 1) == 1, "ask");
}
static void StartServer(const char* name, void (*prepare)(void), void (*serve)(void)) {
  int requests[2], replies[2];
  Require(pipe(requests) == 0 && pipe(replies) == 0, "pipe");
  if (fork() == 0) {
    prctl(PR_SET_NAME, name);
    close(requests[1]);
    if (prepare) prepare();
    for (char byte; read(requests[0], &byte, 1) == 1;) {
      if (serve) serve();
      Require(write(replies[1], &byte, 1) == 1, "reply");
    }
    _exit(0);
  }
  to_next = requests[1];
  from_next = replies[0];
}
static void StartBack(void) { StartServer("back", NULL, nap); }
static void StartChain(void) { StartServer("middle", StartBack, ask_next); }
static void StartEcho(void) { StartServer("echo", NULL, NULL); }
STEP chatter(void) {
  for (int i = 0; i < 2000; ++i) ask_next();
  nap();
}

static struct sockaddr_in Loopback(int port) {
  return (struct sockaddr_in){
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}
STEP await_client(int listener, int* client) { *client = accept(listener, NULL, NULL); }
STEP await_request(int client, ssize_t* got) {
  char byte;
  *got = read(client, &byte, 1);
}
// Prints its port, and answers each byte late.
static void Serve(void) {
  struct sockaddr_in address = Loopback(0);
  socklen_t size = sizeof(address);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  Require(bind(listener, (void*)&address, size) == 0 && listen(listener, 4) == 0 &&
              getsockname(listener, (void*)&address, &size) == 0,
          "listen");
  dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port));
  for (int client; await_client(listener, &client), client >= 0; close(client)) {
    for (ssize_t got; await_request(client, &got), got == 1;) {
      nap();
      send(client, "", 1, MSG_NOSIGNAL);
    }
  }
}
static void Connect(void) {
  const struct sockaddr_in address = Loopback(atoi(argument));
  to_next = socket(AF_INET, SOCK_STREAM, 0);
  from_next = epoll_create1(0);
  Require(connect(to_next, (void*)&address, sizeof(address)) == 0 &&
              epoll_ctl(from_next, EPOLL_CTL_ADD, to_next,
                        &(struct epoll_event){.events = EPOLLIN}) == 0,
          "connect");
}
STEP call_upstream(void) {
  char byte = 0;
  struct epoll_event event;
  Require(write(to_next, &byte, 1) == 1 && epoll_wait(from_next, &event, 1, -1) == 1 &&
              read(to_next, &byte, 1) == 1,
          "call");
}

static void OpenLog(void) {
  Require((to_next = open(argument, O_WRONLY | O_CREAT, 0600)) >= 0, "open");
}
STEP commit_log(void) {
  static const char page[kPage];
  Require(pwrite(to_next, page, kPage, 0) == kPage && fsync(to_next) == 0, "fsync");
}

enum { kCacheBlock = 16 * kPage };
// Each block starts with the address of the one before it.
static void** cache;
STEP fill_cache(void) {
  void** block =
      mmap(NULL, kCacheBlock, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(block != MAP_FAILED, "mmap");
  memset((void*)block, 1, kCacheBlock);
  *block = (void*)cache;
  cache = block;
}
// Over memory.high, whatever next needs a page may be stopped for longer than all rounds were.
static void DropCache(void) {
  while (cache != NULL) {
    void** before = (void**)*cache;
    munmap((void*)cache, kCacheBlock);
    cache = before;
  }
}

STEP lock_both(pthread_mutex_t* one, pthread_mutex_t* other, sem_t* mine, sem_t* theirs) {
  pthread_mutex_lock(one);
  sem_post(mine);
  sem_wait(theirs);
  pthread_mutex_lock(other);
}
static void* LockBackwards(void* unused) {
  lock_both(&second, &first, &answered, &asked);
  return unused;
}
static void Deadlock(void) {
  Start(LockBackwards, "backwards");
  lock_both(&first, &second, &asked, &answered);
}

static const struct {
  const char* name;
  void (*prepare)(void);
  void (*step)(void);
} kCauses[] = {{"hot", NULL, hot_function},     {"mutex", StartFlusher, update_cache},
               {"chain", StartChain, ask_next}, {"chatter", StartEcho, chatter},
               {"serve", Serve, nap},           {"tcp", Connect, call_upstream},
               {"fsync", OpenLog, commit_log},  {"memory", NULL, fill_cache},
               {"deadlock", NULL, Deadlock}};

int main(int argc, char** argv) {
  const int64_t born_ns = ClockNs(CLOCK_MONOTONIC);
  const long rounds = NumberArgument(argc, argv, 2, 20);
  argument = argc > 3 ? argv[3] : "";
  size_t cause = 0;
  while (argc < 2 || strcmp(kCauses[cause].name, argv[1]) != 0) {
    Require(++cause < sizeof(kCauses) / sizeof(kCauses[0]), "no such cause");
  }
  sem_init(&asked, 0, 0);
  sem_init(&answered, 0, 0);
  sem_init(&never, 0, 0);
  for (int i = 0; i < kIdleThreads; ++i) Start(Idle, "pool");
  for (int i = 0; i < kIdleThreads; ++i) sem_wait(&answered);
  if (kCauses[cause].prepare) kCauses[cause].prepare();
  WaitAtGate();
  const int64_t begun_ns = ClockNs(CLOCK_MONOTONIC);
  int64_t slow_ns = 0;
  for (long round = 0; rounds == 0 || round < rounds; ++round) {
    const int64_t start_ns = ClockNs(CLOCK_MONOTONIC);
    kCauses[cause].step();
    slow_ns += ClockNs(CLOCK_MONOTONIC) - start_ns;
    light_work();
  }
  DropCache();
  char scheduled[128] = "";
  const int file = open("/proc/thread-self/schedstat", O_RDONLY);
  Require(read(file, scheduled, sizeof(scheduled) - 1) > 0, "schedstat");
  const int64_t end_ns = ClockNs(CLOCK_MONOTONIC);
  fprintf(stderr, "took %ld %ld %ld %s", (long)slow_ns, (long)(end_ns - born_ns),
          (long)(end_ns - begun_ns), scheduled);
  WaitAtGate();
  return 0;
}
