// Where the running kernel keeps some fields. libbpf would search the kernel's types each time that
// it loads a program, which takes longer than many scripts run; the daemon finds these once.
#pragma once

#include <linux/types.h>

struct kernel_offsets {
  __u32 task_mm, task_thread_pointer, task_waits, task_preemptions;
  __u32 mm_start_code, mm_end_code, mm_start_stack;
  __u32 event_count;
};
