// The kernel's types and constants that the programs of waits.bpf.c read.
#pragma once

#include "bpf/kernel_types.h"

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define PF_EXITING 0x4
// Kernel threads, and the workers of io_uring.
#define PF_NO_USER_CODE 0x200010
#define JOBCTL_TRAP_FREEZE (1 << 23)
#define SIGKILL_BIT (1 << 8)

#define S_IFMT 0170000
#define S_IFIFO 0010000
#define S_IFDIR 0040000
#define S_IFBLK 0060000
#define S_IFREG 0100000
#define S_IFSOCK 0140000

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10

struct cfs_rq___waits {
  int throttle_count;
  __u64 throttled_clock_pelt_time;
  // Since 6.6.
  __u64 throttled_clock_self_time;
} RELOCATED;

struct sched_entity___waits {
  struct cfs_rq___waits* cfs_rq;
  // Its CPU time now, and when it last got a CPU.
  __u64 sum_exec_runtime, prev_sum_exec_runtime;
} RELOCATED;

struct kernfs_node___waits {
  __u64 id;
} RELOCATED;

struct cgroup_subsys_state___waits {
  struct cgroup_subsys_state___waits* parent;
} RELOCATED;

// `self` is its first member.
struct cgroup___waits {
  struct cgroup_subsys_state___waits self;
  struct kernfs_node___waits* kn;
} RELOCATED;

struct css_set___waits {
  struct cgroup___waits* dfl_cgrp;
} RELOCATED;

struct sigpending___waits {
  struct {
    unsigned long sig[1];
  } signal;
} RELOCATED;

struct dentry___waits {
  struct dentry___waits* d_parent;
  struct qstr d_name;
} RELOCATED;

struct vfsmount___waits {
  struct dentry___waits* mnt_root;
} RELOCATED;

struct mount___waits {
  struct mount___waits* mnt_parent;
  struct dentry___waits* mnt_mountpoint;
  struct vfsmount___waits mnt;
} RELOCATED;

struct path___waits {
  struct vfsmount___waits* mnt;
  struct dentry___waits* dentry;
} RELOCATED;

struct fs_struct___waits {
  struct path___waits root;
} RELOCATED;

struct task_struct___waits {
  unsigned int __state;
  unsigned int flags;
  int pid, tgid;
  // Older kernels have an int, whose first byte is enough.
  unsigned char on_cpu;
  unsigned long jobctl;
  unsigned in_iowait : 1;
  unsigned in_memstall : 1;
  char comm[16];
  void* mm;
  void* reclaim_state;
  struct sched_entity___waits se;
  struct css_set___waits* cgroups;
  struct sigpending___waits pending;
  struct files_struct* files;
  struct fs_struct___waits* fs;
} RELOCATED;

// A typedef would be looked up in the kernel's types.
#define task_t struct task_struct___waits

struct super_block___waits {
  __u32 s_dev;
} RELOCATED;

struct inode___waits {
  unsigned short i_mode;
  __u32 i_rdev;
  struct super_block___waits* i_sb;
} RELOCATED;

struct file___waits {
  struct path___waits f_path;
  struct inode___waits* f_inode;
  void* private_data;
} RELOCATED;

struct sock_common___waits {
  __u32 skc_daddr;
  __u16 skc_dport;
  unsigned short skc_family;
  struct {
    char bytes[16];
  } skc_v6_daddr;
} RELOCATED;

struct sock___waits {
  struct sock_common___waits __sk_common;
  __u32 sk_max_ack_backlog;
  struct {
    __u32 val;
  } sk_uid;
} RELOCATED;

struct socket___waits {
  struct sock___waits* sk;
} RELOCATED;

struct unix_address___waits {
  int len;
  struct {
    char bytes[1];
  } name[0];
} RELOCATED;

struct unix_sock___waits {
  struct unix_address___waits* addr;
  struct unix_sock___waits* peer;
} RELOCATED;
