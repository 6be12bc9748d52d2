// What bpf/syscalls.bpf.c shares with the daemon.
#pragma once

#include <linux/types.h>

// Plans and totals are arrays of slots: the native calls by number, then those of 32-bit programs.
#define SYSCALL_SLOTS_PER_ABI 640
#define SYSCALL_SLOTS (2 * SYSCALL_SLOTS_PER_ABI)
// All higher numbers share this slot.
#define SYSCALL_OTHER_SLOT 599
// i386's socketcall(N, arguments) has the slot N above this one.
#define SYSCALL_SOCKETCALL_SLOT 600

#define SYSCALL_ARGUMENTS 6
// Where an argument's index is wanted, it stands for the result.
#define SYSCALL_RESULT 6
#define SYSCALL_MAX_CAPTURES 6
#define SYSCALL_MAX_CAPTURE_BYTES 4096
#define SYSCALL_MAX_STACK_BYTES 16384
#define SYSCALL_MAX_CPUS 4096

// What to copy out of the calling process. `argument` holds an address, or an fd.
enum syscall_capture_kind {
  // Up to its NUL.
  CAPTURE_STRING,
  // A list of pointers to strings. Each string is sent with its NUL.
  CAPTURE_STRINGS,
  // `limit` bytes.
  CAPTURE_FIXED,
  // As many elements of `unit` bytes as `size_argument` says.
  CAPTURE_ARRAY,
  // As many bytes as the 32-bit word at `size_argument` says.
  CAPTURE_SIZED_BY_POINTER,
  // The buffer that an address and a length describe, as a msghdr's first two fields do.
  CAPTURE_FIRST_BUFFER,
  // The data of the first iovec, or of the second if the first is empty, as it often is in musl's
  // writes. The number of iovecs is the next argument.
  CAPTURE_VECTOR_DATA,
  // The same for the iovecs of a msghdr.
  CAPTURE_MESSAGE_DATA,
  // A struct syscall_file, and the names of its path from the last to the first, each with a NUL.
  CAPTURE_FILE,
  // Never in a plan: the registers, the chain of frame pointers, and the top of the stack.
  CAPTURE_REGISTERS,
  CAPTURE_CHAIN,
  CAPTURE_STACK,
};

enum syscall_capture_time {
  // The call leaves it as it is, so it is read only once the call has passed the filters.
  CAPTURE_AT_EXIT,
  // It is read again at the exit if its page was absent, since the call has then brought it in.
  CAPTURE_AT_ENTRY,
  CAPTURE_ON_SUCCESS,
};

struct syscall_capture {
  __u8 kind, time, argument, size_argument;
  __u16 unit, limit;
};

enum syscall_action {
  SYSCALL_SEND_ENTRY = 1,
  SYSCALL_SEND_EXIT = 2,
  // Keep the entry, and send one record at the exit if the call passes the filters.
  SYSCALL_PAIR = 4,
  SYSCALL_COUNT = 8,
  SYSCALL_HAS_ENTRY_CAPTURES = 16,
  SYSCALL_EXECUTES = 32,
  SYSCALL_FORKS = 64,
};

struct syscall_plan {
  __u8 actions, captures;
  struct syscall_capture capture[SYSCALL_MAX_CAPTURES];
};

struct syscall_settings {
  __u64 slower_than_ns;
  __u64 wake_at_bytes;
  // What is not wanted is not verified either, which shortens the load.
  __u32 failed, stack, some_cpus, captures, by_process;
  __u64 cpus[SYSCALL_MAX_CPUS / 64];
};

struct syscall_state {
  __u64 lost;
  __u64 started_ns;
};

struct syscall_entry {
  // 0 if the entry was not seen.
  __u64 time_ns;
  __u64 arguments[SYSCALL_ARGUMENTS];
  __u32 pid, tid;
  __s32 number;
  __u16 slot;
  // A capture at the entry found its memory absent.
  __u16 faulted;
};

enum syscall_record_kind {
  RECORD_ENTRY,
  RECORD_EXIT,
  // Only captures, for the other record that has the same entry.
  RECORD_CAPTURES,
  // An exec after which the caller may not trace the task.
  RECORD_DETACHED,
  // After the tag, only the frames of a managed runtime, for the thread's last record.
  RECORD_FRAMES,
};

// The start of everything in the ring. `thread` is an id in the first pid namespace.
struct syscall_tag {
  __u32 thread, kind;
};

// Items follow it.
struct syscall_record {
  struct syscall_tag tag;
  __u64 time_ns;
  struct syscall_entry entry;
  __s64 result;
  __u64 cpu;
  char comm[16];
};

enum syscall_item_state {
  ITEM_WHOLE,
  ITEM_CUT,
  ITEM_UNREADABLE,
  // The arguments that an exec has given its new program, in place of those that it was given.
  ITEM_AFTER_EXEC,
};

// Its bytes follow it, and then padding to a multiple of 8.
struct syscall_item {
  __u8 kind, argument;
  __u16 state;
  __u32 bytes;
};

struct syscall_file {
  __u64 inode;
  __u32 file_system;
  // It has a name, but is in no folder: a pipe, a socket or the like.
  __u16 is_pathless;
  __u16 is_deleted;
};

struct syscall_total_key {
  __u32 pid, slot;
};

struct syscall_total {
  __u64 calls, errors, ns;
};
