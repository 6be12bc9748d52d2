// What bpf/watch.bpf.c shares with the daemon.
#pragma once

#include "bpf/record_channel.h"
#include "bpf/syscalls.h"

#define WATCH_MAX_PATH_BYTES 4096
#define WATCH_MAX_ARGUMENT_BYTES 4096
#define WATCH_MAX_SOCKETS 32768

// The `kind` of a record.
enum watch_kind {
  WATCH_EXEC,
  WATCH_EXIT,
  WATCH_CONNECT,
  WATCH_ACCEPT,
  WATCH_CLOSE,
  WATCH_RETRANSMIT,
  WATCH_SIGNAL,
  WATCH_OOM_KILL,
};

struct watch_settings {
  // A bit for each kind that is wanted now.
  __u32 kinds;
  __u32 failed;
  // A command is forked before the session is set up, so its lifetime counts from its first exec.
  __u64 command_pid, command_start_ns;
  // By the slot of a system call: whether it accepts a connection.
  __u8 accepts[SYSCALL_SLOTS];
};

// The path follows it, and then the arguments. Each of those ends with a NUL.
struct watch_exec {
  struct record_head head;
  __u32 parent, uid, path_bytes, is_cut;
};

struct watch_exit {
  struct record_head head;
  __u64 lifetime_ns;
  __u32 parent, uid;
  // As wait gives it.
  __u64 status;
};

struct watch_tcp {
  struct record_head head;
  // 0 for a connection whose start was not seen.
  __u64 duration_ns;
  __u64 sent_bytes, received_bytes;
  __u8 local[16], remote[16];
  // In network order.
  __u16 local_port, remote_port;
  __u16 family, error;
};

enum watch_party { PARTY_TASK, PARTY_KERNEL, PARTY_HIDDEN };

// The head's task is the receiver.
struct watch_signal {
  struct record_head head;
  struct record_task sender;
  __u32 number;
  __u16 sender_party, receiver_party;
};
