// A disk's requests, from their issue to the device until they complete. Any task or interrupt may
// issue one, so its owner is noted earlier, when a task's I/O first becomes a request.
#pragma once

#include "bpf/pairs/timing.h"

#define REQUEST_OPERATION_MASK 0xff

// One flush serves all the requests that wait for it.
#define MAX_FLUSH_WAITERS 16

struct gendisk___pairs {
  char disk_name[32];
} RELOCATED;

struct request_queue___pairs {
  struct gendisk___pairs* disk;
} RELOCATED;

struct list_head___pairs {
  struct list_head___pairs* next;
  void* prev;
} RELOCATED;

struct blk_flush_queue___pairs {
  unsigned int flush_running_idx : 1;
  struct list_head___pairs flush_queue[2];
  void* flush_rq;
} RELOCATED;

struct blk_mq_hw_ctx___pairs {
  struct blk_flush_queue___pairs* fq;
} RELOCATED;

struct request___pairs {
  struct request_queue___pairs* q;
  struct blk_mq_hw_ctx___pairs* mq_hctx;
  void *bio, *biotail;
  __u32 cmd_flags;
  unsigned int __data_len;
  __u64 __sector;
  struct list_head___pairs queuelist;
} RELOCATED;

// Before 6.5, a request waits for a flush on a list of its own.
struct request___flush_list {
  struct {
    struct list_head___pairs list;
  } flush;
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

// The kernel makes a flush itself, with no bio. Its owner is that of the first request that waits
// for it and is the target's.
static __always_inline const struct record_task* owner_of_flush(struct request___pairs* flush) {
  struct blk_flush_queue___pairs* queue = BPF_CORE_READ(flush, mq_hctx, fq);
  if (BPF_CORE_READ(queue, flush_rq) != flush) return 0;
  struct list_head___pairs* waiters = BPF_CORE_READ_BITFIELD_PROBED(queue, flush_running_idx)
                                          ? &queue->flush_queue[1]
                                          : &queue->flush_queue[0];
  struct request___flush_list* older = 0;
  const __u64 link_offset = bpf_core_field_exists(older->flush.list)
                                ? bpf_core_field_offset(older->flush.list)
                                : bpf_core_field_offset(flush->queuelist);
  struct list_head___pairs* link = BPF_CORE_READ(waiters, next);
#pragma nounroll
  for (int i = 0; i < MAX_FLUSH_WAITERS && link != waiters; ++i) {
    // Once a write has been done, only this field still has its bio.
    const void* bio = BPF_CORE_READ((struct request___pairs*)((void*)link - link_offset), biotail);
    const struct record_task* owner = bpf_map_lookup_elem(&bio_owners, &bio);
    if (owner) return owner;
    link = BPF_CORE_READ(link, next);
  }
  return 0;
}

// It has the kernel's types, and so reads the request without calling a helper for each field.
SEC("tp_btf/block_rq_issue")
int tracerd_issue(__u64* arguments) {
  const struct target_rule* rule = the_target_rule();
  struct request___pairs* request = (void*)arguments[0];
  const __u32 operation = request->cmd_flags & REQUEST_OPERATION_MASK;
  const __u64 bio = (__u64)request->bio;
  const struct record_task* owner =
      operation == DISK_FLUSH ? owner_of_flush(request) : bpf_map_lookup_elem(&bio_owners, &bio);
  struct gendisk___pairs* disk = request->q->disk;
  if (!rule || !disk || (!owner && (rule->kind != TARGET_EVERYONE || channel.some_cpus))) return 0;

  struct pair_start start = {.function = operation < DISK_OTHER ? operation : DISK_OTHER,
                             .bytes = request->__data_len,
                             .sector = request->__sector};
  if (owner) start.task = *owner;
  __builtin_memcpy(start.group, (const __u32*)disk->disk_name, sizeof(start.group));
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
