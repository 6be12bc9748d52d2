// What runtime_capture.bpf.c shares with the daemon. See daemon/stacks/runtimes/runtime_capture.h.
#pragma once

#include <linux/types.h>

enum capture_runtime {
  CAPTURE_PYTHON = 1,
  CAPTURE_V8,
};

// Stands for one run of a program. Unlike a pid, it passes to a forked child, changes at an exec,
// and is the same in every pid namespace. /proc/PID/stat shows all three.
struct capture_key {
  __u64 start_code;
  __u64 end_code;
  __u64 start_stack;
};

#define CAPTURE_SETTING_WORDS 16

// What to capture in a process. Each runtime gives the settings their meaning.
struct capture_process {
  __u64 runtime;
  __u64 settings[CAPTURE_SETTING_WORDS];
};
