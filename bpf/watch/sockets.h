// What the kernel keeps of a TCP socket.
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/watch.h"

#define AF_INET 2
#define AF_INET6 10
#define IPPROTO_TCP 6
#define SOCKFS_MAGIC 0x534f434b
// The bit of skc_flags that is set once the peer's FIN has come.
#define SOCK_DONE 1
#define SHUTDOWN_MASK 3

struct sock_common___watch {
  __u32 skc_daddr, skc_rcv_saddr;
  __u16 skc_dport, skc_family;
  __u8 skc_state;
  unsigned long skc_flags;
} RELOCATED;

// A kernel without IPv6 lacks these.
struct sock_common___v6 {
  struct {
    __u8 bytes[16];
  } skc_v6_daddr, skc_v6_rcv_saddr;
} RELOCATED;

struct sock___watch {
  struct sock_common___watch __sk_common;
  __u16 sk_protocol;
  __u8 sk_shutdown;
  int sk_err;
} RELOCATED;

struct inet_sock___watch {
  __u16 inet_sport;
} RELOCATED;

struct tcp_sock___watch {
  __u64 bytes_sent, bytes_retrans, bytes_received;
  __u32 write_seq, snd_nxt, segs_out;
} RELOCATED;

struct socket___watch {
  struct file* file;
  struct sock___watch* sk;
} RELOCATED;

static __always_inline int is_tcp(struct sock___watch* socket) {
  const __u16 family = BPF_CORE_READ(socket, __sk_common.skc_family);
  return (family == AF_INET || family == AF_INET6) &&
         BPF_CORE_READ(socket, sk_protocol) == IPPROTO_TCP;
}

// Null for any other kind of file.
static __always_inline struct sock___watch* tcp_socket_of(struct file* file) {
  if (BPF_CORE_READ(file, f_inode, i_sb, s_magic) != SOCKFS_MAGIC) return 0;
  struct socket___watch* outer = BPF_CORE_READ(file, private_data);
  struct sock___watch* socket = BPF_CORE_READ(outer, sk);
  return BPF_CORE_READ(outer, file) == file && is_tcp(socket) ? socket : 0;
}

static __always_inline void read_addresses(struct sock___watch* socket, struct watch_tcp* record) {
  struct sock_common___watch* common = (void*)socket;
  struct sock_common___v6* v6 = (void*)socket;
  record->family = BPF_CORE_READ(common, skc_family);
  // Unlike skc_num, it is still set when the socket closes.
  record->local_port = BPF_CORE_READ((struct inet_sock___watch*)socket, inet_sport);
  record->remote_port = BPF_CORE_READ(common, skc_dport);
  if (record->family == AF_INET) {
    bpf_core_read(record->local, 4, &common->skc_rcv_saddr);
    bpf_core_read(record->remote, 4, &common->skc_daddr);
  } else if (bpf_core_field_exists(v6->skc_v6_daddr)) {
    bpf_core_read(record->local, 16, &v6->skc_v6_rcv_saddr);
    bpf_core_read(record->remote, 16, &v6->skc_v6_daddr);
  }
}

// The data alone. With `with_queued`, also what the program has written and is yet to be sent.
static __always_inline void read_traffic(struct sock___watch* socket, int with_queued,
                                         struct watch_tcp* record) {
  struct tcp_sock___watch* tcp = (void*)socket;
  record->sent_bytes = BPF_CORE_READ(tcp, bytes_sent) - BPF_CORE_READ(tcp, bytes_retrans);
  if (with_queued)
    record->sent_bytes += BPF_CORE_READ(tcp, write_seq) - BPF_CORE_READ(tcp, snd_nxt);
  // The kernel counts a FIN as a byte.
  const __u64 fin = BPF_CORE_READ(socket, __sk_common.skc_flags) >> SOCK_DONE & 1;
  const __u64 received = BPF_CORE_READ(tcp, bytes_received);
  record->received_bytes = received != 0 ? received - fin : 0;
}
