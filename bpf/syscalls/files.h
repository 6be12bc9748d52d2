// What an fd refers to, as the kernel's d_path would give it, which these programs may not call.
#pragma once

#include "bpf/syscalls/draft.h"

#define MAX_PATH_STEPS 256
#define MAX_NAME_BYTES 256

struct dentry___walk {
  struct dentry___walk* d_parent;
  struct qstr d_name;
  struct {
    void* pprev;
  } d_hash;
} RELOCATED;

struct vfsmount___walk {
  struct dentry___walk* mnt_root;
} RELOCATED;

struct mount___walk {
  struct mount___walk* mnt_parent;
  struct dentry___walk* mnt_mountpoint;
  struct vfsmount___walk mnt;
} RELOCATED;

struct path___walk {
  struct vfsmount___walk* mnt;
  struct dentry___walk* dentry;
} RELOCATED;

struct inode___walk {
  unsigned long i_ino;
  struct super_block* i_sb;
} RELOCATED;

struct file___walk {
  struct path___walk f_path;
  struct inode___walk* f_inode;
} RELOCATED;

struct fs_struct___walk {
  struct path___walk root;
} RELOCATED;

struct task_struct___walk {
  struct fs_struct___walk* fs;
  struct files_struct* files;
} RELOCATED;

static __always_inline void append_name(struct draft* draft, struct dentry___walk* dentry) {
  void* to = room_in(draft);
  if (!to) return;
  const long bytes =
      bpf_probe_read_kernel_str(to, MAX_NAME_BYTES, BPF_CORE_READ(dentry, d_name.name));
  if (bytes > 0) draft->used += bytes;
}

static long step_towards_root(__u32 index, struct draft** context) {
  struct draft* draft = *context;
  struct dentry___walk* dentry = (void*)draft->cursor;
  struct vfsmount___walk* visible = (void*)draft->mount;
  if (draft->cursor == draft->root_dentry && draft->mount == draft->root_mount) goto whole;
  if (dentry == BPF_CORE_READ(visible, mnt_root)) {
    const __u64 offset = bpf_core_field_offset(struct mount___walk, mnt);
    struct mount___walk* mount = (void*)visible - offset;
    struct mount___walk* parent = BPF_CORE_READ(mount, mnt_parent);
    if (parent == mount) goto whole;
    draft->cursor = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
    draft->mount = (__u64)parent + offset;
    return 0;
  }
  struct dentry___walk* parent = BPF_CORE_READ(dentry, d_parent);
  if (parent == dentry) goto whole;
  append_name(draft, dentry);
  draft->cursor = (__u64)parent;
  return item_bytes(draft) > SYSCALL_MAX_CAPTURE_BYTES;

whole:
  draft->item_state = ITEM_WHOLE;
  return 1;
}

static __noinline long append_file(struct draft* draft, __u32 fd) {
  struct task_struct___walk* task = (void*)bpf_get_current_task_btf();
  struct fdtable* table = task->files->fdt;
  struct file___walk* file = 0;
  if (fd < table->max_fds)
    bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
  struct syscall_file* about = room_in(draft);
  if (!file || !about) return 0;

  struct dentry___walk* dentry = BPF_CORE_READ(file, f_path.dentry);
  struct vfsmount___walk* mount = BPF_CORE_READ(file, f_path.mnt);
  const int has_parent = BPF_CORE_READ(dentry, d_parent) != dentry;
  *about = (struct syscall_file){.is_deleted = has_parent && !BPF_CORE_READ(dentry, d_hash.pprev)};
  draft->used += sizeof(*about);
  if (!has_parent && dentry != BPF_CORE_READ(mount, mnt_root)) {
    struct inode___walk* inode = BPF_CORE_READ(file, f_inode);
    about->inode = BPF_CORE_READ(inode, i_ino);
    about->file_system = BPF_CORE_READ(inode, i_sb, s_magic);
    about->is_pathless = 1;
    append_name(draft, dentry);
    return 0;
  }
  struct fs_struct___walk* folders = task->fs;
  draft->root_dentry = (__u64)BPF_CORE_READ(folders, root.dentry);
  draft->root_mount = (__u64)BPF_CORE_READ(folders, root.mnt);
  draft->cursor = (__u64)dentry;
  draft->mount = (__u64)mount;
  draft->item_state = ITEM_CUT;
  bpf_loop(MAX_PATH_STEPS, step_towards_root, &draft, 0);
  return 0;
}
