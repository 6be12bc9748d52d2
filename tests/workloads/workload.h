// What the workloads share.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static inline long NumberArgument(int argc, char** argv, int index, long otherwise) {
  char* rest;
  return index < argc ? strtol(argv[index], &rest, 0) : otherwise;
}

static inline int64_t ClockNs(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline void Require(int condition, const char* what) {
  if (condition) return;
  perror(what);
  exit(1);
}

// With WORKLOAD_GATE set, prints "ready" and waits for a byte or the end of stdin, so that a test
// can attach before the work starts.
static inline void WaitAtGate(void) {
  if (!getenv("WORKLOAD_GATE")) return;
  char byte;
  Require(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &byte, 1) >= 0, "gate");
}
