// TCP connections. Most of what happens to one happens in an interrupt, so its owner is noted when
// a task connects, accepts or closes it.
#pragma once

#include <asm-generic/errno.h>

#include "bpf/syscalls/registers.h"
#include "bpf/watch/settings.h"
#include "bpf/watch/sockets.h"

struct connection {
  struct record_task owner;
  // 0 if the start was not seen.
  __u64 start_ns;
  // Its close has been reported, and the kernel is still finishing it.
  __u64 is_closed;
};

// By the socket's address. One that is pushed out gets its owner again when that closes it.
KEYED_MAP(connections, BPF_MAP_TYPE_LRU_HASH, __u64, struct connection, WATCH_MAX_SOCKETS);

static __noinline struct connection* adopt(const struct target_rule* rule, __u64 socket,
                                           void* owner, __u64 start_ns) {
  struct connection fresh = {.start_ns = start_ns};
  describe_task(rule, owner, &fresh.owner);
  bpf_map_update_elem(&connections, &socket, &fresh, BPF_ANY);
  return bpf_map_lookup_elem(&connections, &socket);
}

static __noinline long send_tcp(enum watch_kind kind, struct sock___watch* socket,
                                const struct connection* connection, __u32 error, int with_queued) {
  if (!wants(kind) || (settings.failed && error == 0)) return 0;
  struct watch_tcp record = {.head.kind = kind, .error = error};
  if (connection) {
    record.head.task = connection->owner;
    if (connection->start_ns != 0) record.duration_ns = bpf_ktime_get_ns() - connection->start_ns;
  }
  read_addresses(socket, &record);
  if (kind == WATCH_CLOSE) read_traffic(socket, with_queued, &record);
  send_record(&record.head, sizeof(record));
  return 0;
}

SEC("raw_tp/inet_sock_set_state")
int tracerd_states(struct bpf_raw_tracepoint_args* context) {
  const struct target_rule* rule = the_target_rule();
  const __u64 key = context->args[0];
  struct sock___watch* socket = (void*)key;
  const int from = context->args[1], to = context->args[2];
  if (!rule || !is_tcp(socket)) return 0;
  void* current = (void*)bpf_get_current_task();
  struct connection* connection = bpf_map_lookup_elem(&connections, &key);
  if (from == BPF_TCP_CLOSE || from == BPF_TCP_LISTEN) {
    // What is known of this address is of an earlier socket.
    if (connection) bpf_map_delete_elem(&connections, &key);
    if (to == BPF_TCP_SYN_SENT && target_allows(rule, current)) {
      adopt(rule, key, current, bpf_ktime_get_ns());
    }
    return 0;
  }
  // Only a task's own close or shutdown leads to these states.
  const int task_closes = to == BPF_TCP_FIN_WAIT1 || to == BPF_TCP_LAST_ACK;
  if (!connection && task_closes && target_allows(rule, current)) {
    connection = adopt(rule, key, current, 0);
  }
  if (!connection) return 0;

  const __u32 error = BPF_CORE_READ(socket, sk_err);
  if (from == BPF_TCP_SYN_SENT) {
    // The socket keeps no error if it found no local port, or if its owner gave up.
    const int has_sent = BPF_CORE_READ((struct tcp_sock___watch*)socket, segs_out) != 0;
    const __u32 failure = error != 0 ? error : has_sent ? ECONNABORTED : EADDRNOTAVAIL;
    send_tcp(WATCH_CONNECT, socket, connection, to == BPF_TCP_CLOSE ? failure : 0, 0);
  } else if (task_closes && BPF_CORE_READ(socket, sk_shutdown) == SHUTDOWN_MASK) {
    // The peer's last word may come only after the target has exited, and the session with it.
    send_tcp(WATCH_CLOSE, socket, connection, 0, 1);
    connection->is_closed = 1;
  } else if (to == BPF_TCP_CLOSE && !connection->is_closed) {
    connection->is_closed = 1;
    send_tcp(WATCH_CLOSE, socket, connection, error, 0);
  }
  if (to == BPF_TCP_CLOSE) bpf_map_delete_elem(&connections, &key);
  return 0;
}

// No tracepoint of TCP runs in the task that accepts.
SEC("raw_tp/sys_exit")
int tracerd_accepts(struct bpf_raw_tracepoint_args* context) {
  struct task_struct* current = (void*)bpf_get_current_task_btf();
  struct probe_registers* registers = (void*)bpf_task_pt_regs(current);
  __u64 slot = slot_of(current, registers, number_at_exit(registers));
  LIMIT(slot, SYSCALL_SLOTS - 1);
  if (!settings.accepts[slot]) return 0;
  const struct target_rule* rule = the_target_rule();
  const __u32 fd = context->args[1];
  struct fdtable* table = BPF_CORE_READ(current, files, fdt);
  if (!rule || fd >= BPF_CORE_READ(table, max_fds) || !target_allows_current()) return 0;
  struct file* file = 0;
  bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
  struct sock___watch* socket = tcp_socket_of(file);
  if (!socket) return 0;
  struct connection* connection = adopt(rule, (__u64)socket, current, bpf_ktime_get_ns());
  if (!connection) return 0;
  send_tcp(WATCH_ACCEPT, socket, connection, 0, 0);
  // The peer has reset it while it was waiting to be accepted.
  const __u64 key = (__u64)socket;
  if (BPF_CORE_READ(socket, __sk_common.skc_state) == BPF_TCP_CLOSE && !connection->is_closed) {
    send_tcp(WATCH_CLOSE, socket, connection, BPF_CORE_READ(socket, sk_err), 0);
    bpf_map_delete_elem(&connections, &key);
  }
  return 0;
}

SEC("raw_tp/tcp_retransmit_skb")
int tracerd_resends(struct bpf_raw_tracepoint_args* context) {
  const struct target_rule* rule = the_target_rule();
  const __u64 key = context->args[0];
  const struct connection* connection = bpf_map_lookup_elem(&connections, &key);
  if (connection || (rule && rule->kind == TARGET_EVERYONE)) {
    send_tcp(WATCH_RETRANSMIT, (void*)key, connection, 0, 0);
  }
  return 0;
}

// The daemon runs this over all open files, to learn of the connections that are older than the
// session.
SEC("iter/task_file")
int tracerd_sockets(struct bpf_iter__task_file* context) {
  const struct target_rule* rule = the_target_rule();
  struct task_struct* task = context->task;
  struct file* file = context->file;
  if (!rule || !task || !file) return 0;
  struct sock___watch* socket = tcp_socket_of(file);
  const __u64 key = (__u64)socket;
  if (!socket || bpf_map_lookup_elem(&connections, &key)) return 0;
  const __u8 state = BPF_CORE_READ(socket, __sk_common.skc_state);
  if (state != BPF_TCP_LISTEN && state != BPF_TCP_CLOSE && target_allows(rule, task)) {
    adopt(rule, key, task, 0);
  }
  return 0;
}
