// What bpf/event_pairs.bpf.c shares with the daemon.
#pragma once

#include "bpf/duration_cells.h"
#include "bpf/record_channel.h"

#define PAIR_MAX_KEY_FIELDS 3
#define PAIR_MAX_OPEN 32768
#define PAIR_MAX_CELLS 32768

enum pair_grouping { PAIR_TOGETHER, PAIR_BY_COMM, PAIR_BY_PID, PAIR_BY_DEVICE };
enum pair_origin { ORIGIN_NONE, ORIGIN_FIELD, ORIGIN_THREAD, ORIGIN_PROCESS, ORIGIN_CPU };
// The `function` of a disk request's cells.
enum disk_operation { DISK_READ, DISK_WRITE, DISK_FLUSH, DISK_DISCARD, DISK_OTHER };

// Where one part of the key comes from.
struct pair_field {
  __u32 origin, offset, bytes;
};

struct pair_settings {
  // The least duration of a pair that is added to the histograms, and of one that is listed.
  __u64 summed_from_ns, listed_from_ns;
  __u32 grouping;
  // Only pairs that end in an error are listed.
  __u32 failed;
  struct pair_field from[PAIR_MAX_KEY_FIELDS], to[PAIR_MAX_KEY_FIELDS];
};

struct pair_state {
  __u32 epoch, is_stopped;
  // Pairs that found no room in a map.
  __u64 missed;
};

struct pair_key {
  __u64 part[PAIR_MAX_KEY_FIELDS];
};

// A pair that has begun.
struct pair_start {
  __u64 time_ns;
  struct record_task task;
  // Which histogram it will go to.
  __u64 group[2];
  __u32 function;
  // Only for a disk request.
  __u32 bytes;
  __u64 sector;
};

struct pair_record {
  struct record_head head;
  __u64 duration_ns;
  __u64 group[2];
  __u32 function, bytes;
  __u64 sector;
  // For a disk request: the kernel's blk_status_t.
  __u64 status;
};
