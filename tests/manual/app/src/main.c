// server [forever]: the program that the docs' examples measure. Each request computes, allocates,
// faults, reads and syncs, and every fourth is slow.
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum { kRequests = 16, kTableBytes = 1 << 16, kMillisecond = 1000000 };

static int64_t cpu_time_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000 * kMillisecond + now.tv_nsec;
}

__attribute__((noinline)) void parse(volatile char* table) {
  const int64_t end_ns = cpu_time_ns() + 6L * kMillisecond;
  do {
    for (int i = 0; i < kTableBytes; ++i) table[i] ^= 1;
  } while (cpu_time_ns() < end_ns);
}

// It waits in a read, so that some calls of vfs_read are slow.
__attribute__((noinline)) void wait_for_reply(long milliseconds) {
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  const struct itimerspec once = {.it_value.tv_nsec = milliseconds * kMillisecond};
  timerfd_settime(timer, 0, &once, NULL);
  uint64_t expirations;
  if (read(timer, &expirations, sizeof(expirations)) < 0) abort();
  close(timer);
}

__attribute__((noinline)) void handle_request(long number) {
  const int config = open("data/server.conf", O_RDONLY);
  if (config < 0) abort();
  lseek(config, 4, SEEK_SET);
  fsync(config);
  close(config);
  void* volatile request = malloc(8192);
  char* table = mmap(NULL, kTableBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  parse(table);
  munmap(table, kTableBytes);
  free(request);
  wait_for_reply(number % 4 == 3 ? 60 : 1);
}

int main(int argc, char** argv) {
  (void)argv;
  const int forever = argc > 1;
  for (long number = 0; forever || number < kRequests; ++number) {
    handle_request(number);
    if (forever) wait_for_reply(100);
  }
  return 0;
}
