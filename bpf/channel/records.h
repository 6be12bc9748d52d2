// One ring for records of a target's events. The daemon's side is
// daemon/kernel/bpf/record_channel.h.
#pragma once

#include "bpf/record_channel.h"
#include "bpf/target/filter.h"

#define MAX_CGROUP_DEPTH 32

#define KEYED_MAP(name, map_type, key_type, value_type, entries) \
  struct {                                                       \
    __uint(type, map_type);                                      \
    __uint(max_entries, entries);                                \
    __uint(key_size, sizeof(key_type));                          \
    __uint(value_size, sizeof(value_type));                      \
  } name SEC(".maps")

struct record_channel channel = {};

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} records SEC(".maps");

struct kernfs_node___channel {
  __u64 id;
} RELOCATED;

// It is the first member of its cgroup.
struct cgroup_subsys_state___channel {
  struct cgroup___channel* parent;
} RELOCATED;

struct cgroup___channel {
  struct cgroup_subsys_state___channel self;
  struct kernfs_node___channel* kn;
} RELOCATED;

struct css_set___channel {
  struct cgroup___channel* dfl_cgrp;
} RELOCATED;

struct task_struct___channel {
  struct css_set___channel* cgroups;
} RELOCATED;

// As target_allows_current, for any task.
static __noinline int target_allows(const struct target_rule* rule, void* task) {
  if (rule->kind == TARGET_EVERYONE) return 1;
  if (rule->kind != TARGET_CGROUP) {
    return is_member(rule, ids_of_task(rule, task)) && caller_may_trace(rule, task);
  }
  struct cgroup___channel* cgroup =
      BPF_CORE_READ((struct task_struct___channel*)task, cgroups, dfl_cgrp);
  for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; ++depth) {
    if (BPF_CORE_READ(cgroup, kn, id) == channel.target_cgroup_id) return 1;
    cgroup = BPF_CORE_READ(cgroup, self.parent);
  }
  return 0;
}

static __always_inline int is_on_target_cpu(void) {
  if (!channel.some_cpus) return 1;
  const __u64 cpu = bpf_get_smp_processor_id();
  return channel.cpus[cpu / 64 % (CHANNEL_MAX_CPUS / 64)] >> cpu % 64 & 1;
}

static __always_inline void describe_task(const struct target_rule* rule, struct task_struct* task,
                                          struct record_task* about) {
  const __u64 ids = ids_of_task(rule, task);
  about->pid = ids >> 32;
  about->tid = ids;
  BPF_CORE_READ_INTO(&about->comm, task, comm);
}

static __always_inline void describe_current(const struct target_rule* rule,
                                             struct record_task* about) {
  const __u64 ids = ids_of_current(rule);
  about->pid = ids >> 32;
  about->tid = ids;
  bpf_get_current_comm(about->comm, sizeof(about->comm));
}

// Gives the record its time and CPU.
static __always_inline void send_record(struct record_head* head, __u64 bytes) {
  head->time_ns = bpf_ktime_get_ns();
  head->cpu = bpf_get_smp_processor_id();
  // Only the record that crosses the mark wakes the daemon, which also reads on a timer.
  const __u64 to_mark = channel.wake_at_bytes - bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA);
  const __u64 wakeup =
      to_mark <= bytes + BPF_RINGBUF_HDR_SZ ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
  if (bpf_ringbuf_output(&records, head, bytes, wakeup) != 0) {
    __sync_fetch_and_add(&channel.lost, 1);
  }
}
