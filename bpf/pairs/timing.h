// Times from one event to another that has the same key.
#pragma once

#include "bpf/channel/records.h"
#include "bpf/durations/cells.h"
#include "bpf/event_pairs.h"

const volatile struct pair_settings settings = {};
struct pair_state state = {};

KEYED_MAP(starts, BPF_MAP_TYPE_HASH, struct pair_key, struct pair_start, PAIR_MAX_OPEN);
KEYED_MAP(cells, BPF_MAP_TYPE_HASH, struct duration_key, struct duration_cell, PAIR_MAX_CELLS);

static __noinline long add_pair(const struct pair_start* start, __u32 bucket, __u64 duration_ns) {
  const struct duration_key key = {
      {start->group[0], start->group[1]}, start->function, bucket, cell_shard(), state.epoch};
  if (!add_duration(&cells, &key, duration_ns, bucket != UNFINISHED_BUCKET)) {
    __sync_fetch_and_add(&state.missed, 1);
  }
  return 0;
}

// `start` has its task.
static __always_inline void begin_pair(const struct pair_key* key, struct pair_start* start) {
  if (state.is_stopped) return;
  if (settings.grouping == PAIR_BY_COMM) __builtin_memcpy(start->group, start->task.comm, 16);
  if (settings.grouping == PAIR_BY_PID) start->group[0] = start->task.pid;
  start->time_ns = bpf_ktime_get_ns();
  if (bpf_map_update_elem(&starts, key, start, BPF_NOEXIST) == 0) return;
  struct pair_start* earlier = bpf_map_lookup_elem(&starts, key);
  if (earlier) {
    add_pair(earlier, UNFINISHED_BUCKET, 0);
    *earlier = *start;
  } else if (bpf_map_update_elem(&starts, key, start, BPF_ANY) != 0) {
    __sync_fetch_and_add(&state.missed, 1);
  }
}

static __always_inline void end_pair(const struct pair_key* key, __u64 status) {
  const struct pair_start* kept = bpf_map_lookup_elem(&starts, key);
  if (!kept || state.is_stopped) return;
  const struct pair_start start = *kept;
  const __u64 duration_ns = bpf_ktime_get_ns() - start.time_ns;
  // Another CPU may have ended it meanwhile.
  if (bpf_map_delete_elem(&starts, key) != 0) return;
  if (duration_ns >= settings.summed_from_ns) add_pair(&start, bucket_of(duration_ns), duration_ns);
  if (duration_ns < settings.listed_from_ns || (settings.failed && status == 0)) return;
  struct pair_record record = {.head.task = start.task,
                               .duration_ns = duration_ns,
                               .group = {start.group[0], start.group[1]},
                               .function = start.function,
                               .bytes = start.bytes,
                               .sector = start.sector,
                               .status = status};
  send_record(&record.head, sizeof(record));
}
