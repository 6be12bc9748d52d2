// gups [--threads N] [--length SIZE] [--hot SIZE] [--weight PERCENT] [--seconds N] [--cpu-ms N]:
// random updates of a table, whose last `hot` bytes take `weight` percent of them. Once the table
// is filled it prints "range START+LENGTH" and "hot START+LENGTH". It stops after that many
// seconds, or when each thread has had that much CPU time.
#include <getopt.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

enum { kMaxThreads = 1024, kUpdatesPerRound = 1 << 16 };

static uint64_t* table;
static uint64_t length = 256 << 20, hot = 20 << 20, weight = 90, seconds = 10, cpu_ms;

static uint64_t ParseSize(const char* text) {
  static const char kUnits[] = "KMG";
  char* end;
  const uint64_t number = strtoull(text, &end, 0);
  const char* unit = *end != '\0' ? strchr(kUnits, *end) : NULL;
  return unit != NULL ? number << 10 * (unit - kUnits + 1) : number;
}

__attribute__((noinline)) static uint64_t update_table(uint64_t random) {
  uint64_t* const words = table;
  const uint64_t hot_words = hot / 8, cold_words = (length - hot) / 8;
  const uint64_t hot_below = hot != 0 ? weight * 65536 / 100 : 0;
  for (int i = 0; i < kUpdatesPerRound; ++i) {
    random ^= random << 13;
    random ^= random >> 7;
    random ^= random << 17;
    const int is_hot = (random & 0xffff) < hot_below;
    const uint64_t choices = is_hot ? hot_words : cold_words;
    const uint64_t index = (unsigned __int128)random * choices >> 64;
    words[(is_hot ? cold_words : 0) + index] ^= random;
  }
  return random;
}

static void* Work(void* number) {
  const clockid_t clock = cpu_ms != 0 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
  const int64_t end_ns = ClockNs(clock) + (cpu_ms != 0 ? cpu_ms : seconds * 1000) * 1000000;
  uint64_t random = 0x9e3779b97f4a7c15 * ((uintptr_t)number + 1);
  while (ClockNs(clock) < end_ns) random = update_table(random);
  return NULL;
}

int main(int argc, char** argv) {
  uint64_t threads = 1;
  uint64_t* const settings[] = {&threads, &length, &hot, &weight, &seconds, &cpu_ms};
  const struct option options[] = {
      {"threads", 1, NULL, 0}, {"length", 1, NULL, 1}, {"hot", 1, NULL, 2}, {"weight", 1, NULL, 3},
      {"seconds", 1, NULL, 4}, {"cpu-ms", 1, NULL, 5}, {NULL, 0, NULL, 0}};
  for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
    if (option == '?') return 2;
    *settings[option] = ParseSize(optarg);
  }
  if (threads == 0 || threads > kMaxThreads || hot + 8 > length || weight > 100) {
    fprintf(stderr, "gups: it takes 1 to %d threads, hot below length, and a weight up to 100\n",
            kMaxThreads);
    return 2;
  }

  // The guard pages keep the kernel from joining the table to its neighbours.
  const long page = sysconf(_SC_PAGESIZE);
  char* memory = mmap(NULL, length + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(memory != MAP_FAILED, "mmap");
  table = mmap(memory + page, length, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0);
  Require(table != MAP_FAILED, "mmap");
  printf("range %p+%lu\nhot %p+%lu\n", (void*)table, length, (char*)table + length - hot, hot);
  fflush(stdout);
  WaitAtGate();

  pthread_t workers[kMaxThreads];
  for (uintptr_t i = 0; i < threads; ++i) {
    Require(pthread_create(&workers[i], NULL, Work, (void*)i) == 0, "pthread_create");
  }
  for (uint64_t i = 0; i < threads; ++i) pthread_join(workers[i], NULL);
  return 0;
}
