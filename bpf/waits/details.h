// Describes a wait that has been chosen: the other task, and the file or the peer.
#pragma once

#include "bpf/waits/causes.h"

#define MAX_PATH_STEPS 16

static __noinline int describe_wait(struct wait_record* wait, const struct wait_thread* thread,
                                    task_t* task, __u64 now_ns, __u32 cause) {
  *wait = (struct wait_record){.tag.kind = RECORD_WAIT,
                               .time_ns = now_ns,
                               .start_ns = thread->since_ns,
                               .serial = thread->serial,
                               .cgroup_id = cgroup_id_of(task),
                               .task = thread->task,
                               .cpu = bpf_get_smp_processor_id(),
                               .state = cause,
                               .reason = cause >> 8};
  return 0;
}

// Returns whether the other task is one of the target's.
static __noinline int describe_other(struct wait_record* wait, task_t* other) {
  if (other->pid == 0) return 0;
  struct wait_thread* known = thread_of(other);
  if (known && is_visible(known, other)) {
    wait->other_kind = OTHER_NAMED;
    wait->other = known->task;
    return 1;
  }
  wait->other_kind = OTHER_HIDDEN;
  if (!known && tracerd_may_see(address_of(other))) {
    wait->other_kind = OTHER_NAMED;
    identify(&wait->other, other);
  }
  return 0;
}

struct path_walk {
  struct detailed_wait* to;
  struct dentry___waits *dentry, *root;
  struct vfsmount___waits* mount;
};

static long step_up(__u32 index, struct path_walk* walk) {
  struct detailed_wait* to = walk->to;
  struct dentry___waits* dentry = walk->dentry;
  struct vfsmount___waits* visible = walk->mount;
  if (dentry == walk->root) goto whole;
  if (dentry == BPF_CORE_READ(visible, mnt_root)) {
    const __u64 offset = bpf_core_field_offset(struct mount___waits, mnt);
    struct mount___waits* mount = (void*)visible - offset;
    struct mount___waits* parent = BPF_CORE_READ(mount, mnt_parent);
    if (parent == mount) goto whole;
    walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
    walk->mount = (void*)parent + offset;
    return 0;
  }
  __u64 count = to->name_count;
  barrier_var(count);
  if (count >= WAIT_PATH_NAMES) return 1;
  bpf_probe_read_kernel_str(to->names[count], WAIT_NAME_BYTES, BPF_CORE_READ(dentry, d_name.name));
  to->name_count = count + 1;
  walk->dentry = BPF_CORE_READ(dentry, d_parent);
  return walk->dentry == dentry;

whole:
  to->path_is_whole = 1;
  return 1;
}

static __always_inline void describe_file(struct detailed_wait* to, task_t* task,
                                          struct file___waits* file) {
  struct inode___waits* inode = BPF_CORE_READ(file, f_inode);
  const int is_device = (BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFBLK;
  to->object = OBJECT_FILE;
  to->device = is_device ? BPF_CORE_READ(inode, i_rdev) : BPF_CORE_READ(inode, i_sb, s_dev);
  struct path_walk walk = {.to = to,
                           .dentry = BPF_CORE_READ(file, f_path.dentry),
                           .root = BPF_CORE_READ(task, fs, root.dentry),
                           .mount = BPF_CORE_READ(file, f_path.mnt)};
  bpf_loop(MAX_PATH_STEPS, step_up, &walk, 0);
}

static __always_inline struct sock___waits* socket_of(struct file___waits* file) {
  struct socket___waits* socket = BPF_CORE_READ(file, private_data);
  return BPF_CORE_READ(socket, sk);
}

// Returns what a read from the socket waits for. One that was accepted has its listener's backlog
// or name.
static __noinline __u32 describe_socket(struct detailed_wait* to, struct sock___waits* socket) {
  const __u32 family = BPF_CORE_READ(socket, __sk_common.skc_family);
  if (family == AF_UNIX && bpf_core_type_exists(struct unix_sock___waits)) {
    struct unix_sock___waits* local = (void*)socket;
    struct unix_address___waits* own = BPF_CORE_READ(local, addr);
    struct unix_address___waits* address = own ? own : BPF_CORE_READ(local, peer, addr);
    if (!address) return REASON_INPUT;
    __u64 bytes = BPF_CORE_READ(address, len);
    barrier_var(bytes);
    if (bytes > 2 * WAIT_NAME_BYTES) return REASON_INPUT;
    to->object = OBJECT_UNIX;
    to->name_count = bytes;
    bpf_probe_read_kernel(to->names, bytes, &address->name);
    return own ? REASON_REQUEST : REASON_REPLY;
  }
  to->port = BPF_CORE_READ(socket, __sk_common.skc_dport);
  if (family == AF_INET && to->port != 0) {
    to->object = OBJECT_IPV4;
    bpf_core_read(to->names, 4, &socket->__sk_common.skc_daddr);
  } else if (family == AF_INET6 && to->port != 0 &&
             bpf_core_field_exists(socket->__sk_common.skc_v6_daddr)) {
    to->object = OBJECT_IPV6;
    bpf_core_read(to->names, 16, &socket->__sk_common.skc_v6_daddr);
  } else {
    return REASON_REQUEST;
  }
  return BPF_CORE_READ(socket, sk_max_ack_backlog) != 0 ? REASON_REQUEST : REASON_REPLY;
}

// For a thread under poll or epoll; null if it cannot be told.
static __noinline struct sock___waits* socket_that_woke(const struct cpu_state* cpu) {
  struct sock___waits* socket = (void*)cpu->socket;
  if (cpu->softirq == 0) {
    struct call_site site = {};
    task_t* waker = current_task();
    if (call_of(waker, &site) != CALL_WRITE) return 0;
    struct sock___waits* written = socket_of(file_of(waker, site.arguments[0]));
    if (BPF_CORE_READ(written, __sk_common.skc_family) != AF_UNIX ||
        !bpf_core_type_exists(struct unix_sock___waits)) {
      return 0;
    }
    socket = (void*)BPF_CORE_READ((struct unix_sock___waits*)written, peer);
  }
  // It was found by way of another task, and so might not be the caller's.
  const struct target_rule* rule = the_target_rule();
  if (!rule || (rule->own_tasks_only && !is_id((void*)&socket->sk_uid, rule->uid))) return 0;
  return socket;
}

// Fills in all that follows `to->wait`, which is filled in already.
static __noinline int add_details(struct detailed_wait* to, const struct wait_thread* thread,
                                  task_t* task, struct sock___waits* waking_socket) {
  to->kernel_frames = to->object = to->name_count = to->path_is_whole = 0;
  __builtin_memset(to->registers, 0, sizeof(to->registers));
  if (!(task->flags & PF_NO_USER_CODE)) {
    bpf_probe_read_kernel(to->registers, sizeof(struct probe_registers), registers_of(task));
  }
  if (settings.kernel_stacks && !thread->has_stack) {
    const long bytes =
        bpf_get_task_stack((void*)task, to->kernel_chain, sizeof(to->kernel_chain), 0);
    if (bytes > 0) to->kernel_frames = bytes / 8;
  }
  if (!settings.blames) return 0;
  struct call_site site = {};
  const __u32 call = call_of(task, &site);
  to->argument = site.arguments[0];
  struct file___waits* file = takes_fd(call) ? file_of(task, site.arguments[0]) : 0;
  if (to->wait.state == STATE_DISK && file) describe_file(to, task, file);
  if (to->wait.state != STATE_NETWORK || call == CALL_ACCEPT) return 0;
  struct sock___waits* socket = file ? socket_of(file) : waking_socket;
  const __u32 reason = socket ? describe_socket(to, socket) : REASON_REQUEST;
  if (call == CALL_READ || call == CALL_POLL) to->wait.reason = reason;
  return 0;
}
