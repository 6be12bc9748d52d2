// A disk's requests, from their issue to the device until they complete. Any task or interrupt may
// issue one, so its owner is noted earlier, when a task's I/O first becomes a request.
#pragma once

#include "bpf/pairs/timing.h"

#define REQUEST_OPERATION_MASK 0xff

struct gendisk___pairs {
  char disk_name[32];
} RELOCATED;

struct request_queue___pairs {
  struct gendisk___pairs* disk;
} RELOCATED;

struct request___pairs {
  struct request_queue___pairs* q;
  void* bio;
  __u32 cmd_flags;
  unsigned int __data_len;
  __u64 __sector;
} RELOCATED;

// By the address of a request's first bio.
KEYED_MAP(bio_owners, BPF_MAP_TYPE_LRU_HASH, __u64, struct record_task, PAIR_MAX_OPEN);

// For block_getrq and block_bio_frontmerge, which each give a request a new first bio.
SEC("raw_tp")
int tracerd_submit(struct bpf_raw_tracepoint_args* context) {
  const struct target_rule* rule = the_target_rule();
  const __u64 bio = context->args[0];
  if (!rule) return 0;
  struct record_task* known = bpf_map_lookup_elem(&bio_owners, &bio);
  if (!is_on_target_cpu() || !target_allows_current()) {
    if (known) bpf_map_delete_elem(&bio_owners, &bio);
    return 0;
  }
  // The kernel uses the same few bios again and again.
  if (known) {
    describe_current(rule, known);
    return 0;
  }
  struct record_task owner = {};
  describe_current(rule, &owner);
  bpf_map_update_elem(&bio_owners, &bio, &owner, BPF_ANY);
  return 0;
}

SEC("raw_tp/block_rq_issue")
int tracerd_issue(struct bpf_raw_tracepoint_args* context) {
  const struct target_rule* rule = the_target_rule();
  struct request___pairs* request = (void*)context->args[0];
  const __u64 bio = (__u64)BPF_CORE_READ(request, bio);
  const struct record_task* owner = bpf_map_lookup_elem(&bio_owners, &bio);
  struct gendisk___pairs* disk = BPF_CORE_READ(request, q, disk);
  if (!rule || !disk || (!owner && (rule->kind != TARGET_EVERYONE || channel.some_cpus))) return 0;

  const __u32 operation = BPF_CORE_READ(request, cmd_flags) & REQUEST_OPERATION_MASK;
  struct pair_start start = {.function = operation < DISK_OTHER ? operation : DISK_OTHER,
                             .bytes = BPF_CORE_READ(request, __data_len),
                             .sector = BPF_CORE_READ(request, __sector)};
  if (owner) start.task = *owner;
  bpf_core_read_str(start.group, sizeof(start.group), &disk->disk_name);
  const struct pair_key key = {{(__u64)request}};
  begin_pair(&key, &start);
  return 0;
}

// The device could not take it, and it will be issued again.
SEC("raw_tp/block_rq_requeue")
int tracerd_requeue(struct bpf_raw_tracepoint_args* context) {
  const struct pair_key key = {{context->args[0]}};
  bpf_map_delete_elem(&starts, &key);
  return 0;
}

SEC("raw_tp/block_rq_complete")
int tracerd_done(struct bpf_raw_tracepoint_args* context) {
  const struct pair_key key = {{context->args[0]}};
  end_pair(&key, (__u8)context->args[1]);
  return 0;
}
