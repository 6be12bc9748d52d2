// Walks every open file in the kernel, and reports the few that can hold a BPF program. The daemon
// loads one of the two programs at the end, which give the same records.
#include "bpf/fd_finder.h"

#include "bpf/kernel_types.h"

#define ANON_INODE_FS_MAGIC 0x09041934

// The kernel lets only programs under a GPL-compatible licence read its memory.
char LICENSE[] SEC("license") = "Dual BSD/GPL";

// In the pid namespace of the process that is reading.
static __always_inline __u32 id_of(struct task_struct* task) {
  struct task_struct* reader = (struct task_struct*)bpf_get_current_task();
  const unsigned int level = BPF_CORE_READ(reader, thread_pid, level);
  struct pid* pid = BPF_CORE_READ(task, thread_pid);
  const char* first = __builtin_preserve_access_index((const char*)&pid->numbers[0].nr);
  int id = 0;
  bpf_probe_read_kernel(&id, sizeof(id), first + level * bpf_core_type_size(struct upid));
  return id;
}

#define IS_NAMED(name, literal) is_named(name, literal, sizeof(literal))

static __always_inline int is_named(const char* name, const char* literal, int size) {
#pragma unroll
  for (int i = 0; i < size; ++i) {
    if (name[i] != literal[i]) return 0;
  }
  return 1;
}

// By the name that /proc/PID/fd shows, which needs no kernel symbol's address.
static __always_inline __u32 kind_of(struct file* file) {
  if (BPF_CORE_READ(file, f_inode, i_sb, s_magic) != ANON_INODE_FS_MAGIC) return 0;
  char name[16] = {};
  bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(file, f_path.dentry, d_name.name));
  if (IS_NAMED(name, "[perf_event]")) return FD_FINDER_PERF_EVENT;
  if (IS_NAMED(name, "bpf_link") || IS_NAMED(name, "bpf-link")) return FD_FINDER_LINK;
  if (IS_NAMED(name, "bpf-prog")) return FD_FINDER_PROGRAM;
  return 0;
}

static __always_inline __u64 perf_file_of_link(void* link) {
  if (!bpf_core_type_exists(struct bpf_perf_link)) return 0;
  if (BPF_CORE_READ((struct bpf_link*)link, type) != BPF_LINK_TYPE_PERF_EVENT) return 0;
  return (__u64)BPF_CORE_READ((struct bpf_perf_link*)link, perf_file);
}

// As in /proc/PID/fd, a process's fds are those of its first thread, until that one exits.
static __always_inline int stands_for_process(struct task_struct* task) {
  return task->pid == task->tgid || !task->group_leader->files;
}

static __always_inline void report(struct seq_file* out, struct task_struct* task, __u32 fd,
                                   struct file* file, __u32 kind) {
  struct fd_finder_record record = {.fd = fd, .kind = kind};
  void* object = BPF_CORE_READ(file, private_data);
  if (record.kind == FD_FINDER_PERF_EVENT) {
    if (!BPF_CORE_READ((struct perf_event*)object, prog)) return;
    record.perf_file = (__u64)file;
  } else if (record.kind == FD_FINDER_LINK) {
    record.perf_file = perf_file_of_link(object);
  }
  record.pid = id_of(BPF_CORE_READ(task, group_leader));
  record.tid = id_of(task);
  bpf_seq_write(out, &record, sizeof(record));
}

// The kernel visits each fd, and takes a reference to each file.
SEC("iter/task_file")
int tracerd_fds(struct bpf_iter__task_file* context) {
  struct task_struct* task = context->task;
  struct file* file = context->file;
  if (!task || !file || file->f_inode->i_sb->s_magic != ANON_INODE_FS_MAGIC) return 0;
  const __u32 kind = kind_of(file);
  if (kind && stands_for_process(task)) report(context->meta->seq, task, context->fd, file, kind);
  return 0;
}

// A table's size is a multiple of this.
#define CHUNK_SLOTS 16

// Each read of kernel memory is slow, so there is little more than one for each fd.
struct table_walk {
  struct seq_file* out;
  struct task_struct* task;
  struct file** slots;
  // Files with these operations have proved to be of no interest.
  const void* dull_operations;
  __u64 chunk[CHUNK_SLOTS];
};

static long visit_slot(__u32 fd, struct table_walk* walk) {
  if (fd % CHUNK_SLOTS == 0) {
    bpf_probe_read_kernel(walk->chunk, sizeof(walk->chunk), walk->slots + fd);
  }
  struct file* file = (struct file*)walk->chunk[fd % CHUNK_SLOTS];
  if (!file) return 0;
  const void* operations = BPF_CORE_READ(file, f_op);
  if (operations == walk->dull_operations) return 0;

  const __u32 kind = kind_of(file);
  if (kind) {
    report(walk->out, walk->task, fd, file, kind);
    return 0;
  }
  // No reference to the file is held, so check that it is still open before trusting what was read.
  struct file* still = NULL;
  bpf_probe_read_kernel(&still, sizeof(still), walk->slots + fd);
  if (still == file && BPF_CORE_READ(file, f_op) == operations) walk->dull_operations = operations;
  return 0;
}

// Several times as fast, from 5.17 on: it reads each table itself, which RCU keeps in place.
SEC("iter/task")
int tracerd_tables(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  if (!task || !task->files || !stands_for_process(task)) return 0;
  struct fdtable* table = BPF_CORE_READ(task, files, fdt);
  struct table_walk walk = {context->meta->seq, task, BPF_CORE_READ(table, fd)};
  if (bpf_loop(BPF_CORE_READ(table, max_fds), visit_slot, &walk, 0) < 0) {
    const struct fd_finder_record record = {.kind = FD_FINDER_TABLE_TOO_LARGE};
    bpf_seq_write(walk.out, &record, sizeof(record));
  }
  return 0;
}
