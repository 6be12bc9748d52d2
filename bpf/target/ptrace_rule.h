// The ptrace rule, as MayTrace in daemon/policy/access.cc applies it. Security modules cannot be
// asked from here, so the daemon still makes its own checks.
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/target_rule.h"

#define MAX_USER_NAMESPACE_LEVEL 32
#define DUMPABLE_MASK 3
#define DUMPABLE_BY_OWNER 1

// libbpf ignores a suffix that starts with three underscores.
struct id___rule {
  __u32 val;
};

struct user_namespace___rule {
  struct user_namespace___rule* parent;
  int level;
  struct id___rule owner;
} RELOCATED;

struct cred___rule {
  struct id___rule uid, euid, suid, gid, egid, sgid;
  struct {
    __u64 bits;
  } cap_permitted;
  struct user_namespace___rule* user_ns;
} RELOCATED;

struct mm_struct___rule {
  unsigned long flags;
  struct user_namespace___rule* user_ns;
} RELOCATED;

// Since 6.18.
struct mm_struct___bitmap {
  struct {
    unsigned long bits;
  } flags;
} RELOCATED;

enum task_dumpable___rule { NOT_DUMPABLE___rule };

// Where the newest kernels keep what the others have in mm_struct.
struct task_exec_state___rule {
  enum task_dumpable___rule dumpable;
  struct user_namespace___rule* user_ns;
} RELOCATED;

struct task_struct___rule {
  struct cred___rule* real_cred;
  struct mm_struct___rule* mm;
  struct task_exec_state___rule* exec_state;
} RELOCATED;

static __always_inline int is_dumpable(void* any_task) {
  struct task_struct___rule* task = any_task;
  struct mm_struct___rule* mm = BPF_CORE_READ(task, mm);
  if (!mm) return 0;
  if (bpf_core_field_exists(task->exec_state)) {
    return BPF_CORE_READ(task, exec_state, dumpable) == DUMPABLE_BY_OWNER;
  }
  unsigned long flags = 0;
  if (bpf_core_field_exists(mm->flags)) {
    flags = BPF_CORE_READ(mm, flags);
  } else {
    bpf_core_read(&flags, sizeof(flags), &((struct mm_struct___bitmap*)mm)->flags);
  }
  return (flags & DUMPABLE_MASK) == DUMPABLE_BY_OWNER;
}

static __always_inline int is_id(struct id___rule* field, __u32 wanted) {
  __u32 id;
  return bpf_probe_read_kernel(&id, sizeof(id), field) == 0 && id == wanted;
}

// Whoever made a user namespace below the host's has every right in it, and in those below it.
static __always_inline int owns_namespace(struct user_namespace___rule* space, __u32 uid) {
  // Unrolled, this loop would be most of a program, and so of the time that it takes to load.
#pragma nounroll
  for (int i = 0; i < MAX_USER_NAMESPACE_LEVEL; ++i) {
    if (BPF_CORE_READ(space, level) <= 1) break;
    space = BPF_CORE_READ(space, parent);
  }
  return BPF_CORE_READ(space, level) == 1 && is_id(&space->owner, uid);
}

static __always_inline int passes_ptrace_rule(const struct target_rule* rule, void* any_task) {
  struct task_struct___rule* task = any_task;
  struct cred___rule* cred = BPF_CORE_READ(task, real_cred);
  if (!is_id(&cred->uid, rule->uid) || !is_id(&cred->euid, rule->uid) ||
      !is_id(&cred->suid, rule->uid) || !is_id(&cred->gid, rule->gid) ||
      !is_id(&cred->egid, rule->gid) || !is_id(&cred->sgid, rule->gid)) {
    return 0;
  }
  struct user_namespace___rule* space = BPF_CORE_READ(cred, user_ns);
  if (!is_dumpable(task)) {
    if (!BPF_CORE_READ(task, mm)) return 0;
    // It is still open to the owner of the namespace in which it ran its program.
    space = bpf_core_field_exists(task->exec_state) ? BPF_CORE_READ(task, exec_state, user_ns)
                                                    : BPF_CORE_READ(task, mm, user_ns);
  } else if (BPF_CORE_READ(space, level) == 0) {
    __u64 capabilities;
    return bpf_core_read(&capabilities, sizeof(capabilities), &cred->cap_permitted) == 0 &&
           (capabilities & ~rule->harmless_capabilities) == 0;
  }
  return owns_namespace(space, rule->uid);
}
