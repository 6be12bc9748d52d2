// Which calls are wanted: by task, by CPU and by argument.
#pragma once

#include "bpf/calls/maps.h"
#include "bpf/target/filter.h"

static __always_inline int is_target(void) {
  if (!settings.filters_tasks) return 1;
  const struct target_rule* rule = the_target_rule();
  return rule && current_is_in_target(rule);
}

static __always_inline int is_on_wanted_cpu(void) {
  if (!settings.some_cpus) return 1;
  const __u32 cpu = bpf_get_smp_processor_id() % CALL_MAX_CPUS;
  return settings.cpus[cpu / 64] >> (cpu % 64) & 1;
}

static __always_inline int passes_filter(const __u64* arguments) {
  int next = 0;
  if (settings.tests == 0) return 1;
#pragma unroll
  for (int i = 0; i < CALL_MAX_TESTS; ++i) {
    if (next != i) continue;
    const volatile struct call_test* test = &settings.test[i];
    const __u32 argument = test->argument;
    if (argument >= CALL_ARGUMENTS) return 0;
    const __u64 value = arguments[argument] << test->shift ^ test->sign;
    const __u64 number = test->number;
    const __u32 op = test->op;
    const int holds = op == CALL_EQUAL           ? value == number
                      : op == CALL_NOT_EQUAL     ? value != number
                      : op == CALL_LESS          ? value < number
                      : op == CALL_LESS_EQUAL    ? value <= number
                      : op == CALL_GREATER       ? value > number
                      : op == CALL_GREATER_EQUAL ? value >= number
                                                 : (value & number) != 0;
    if (holds) {
      next = test->if_true;
      asm volatile("" : "+r"(next));
    } else {
      next = test->if_false;
    }
  }
  return next == -1;
}
