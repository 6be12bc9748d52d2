// One system call, as a SyscallReader hands it out.
#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "bpf/syscalls.h"
#include "daemon/kernel/syscalls/syscall_table.h"
#include "lib/perf/perf_sample.h"

namespace tracerd::inline kernel_syscalls {

// A piece of the calling process that was copied for an argument.
struct Captured {
  syscall_capture_kind kind;
  uint8_t place;
  syscall_item_state state;
  // A string has no NUL, and a file is a path.
  std::string_view bytes;

  bool is_cut() const { return state == ITEM_CUT; }
};

// Its views are valid only during the call that passes it.
struct SyscallRecord {
  enum Kind {
    kEntry,
    kExit,
    // It has not returned yet.
    kBlocked,
    // An exec after which the caller may not trace the task.
    kDetached,
  };
  Kind kind = kExit;
  const Syscall* call = nullptr;
  int32_t number = 0;
  // Has the time, the CPU, the task, `late`, and any registers and stack.
  PerfSample sample;
  // The registers in `sample`; 0 means all that unwinding wants.
  uint64_t register_mask = 0;
  std::string_view comm;
  // 0 if the entry was not seen.
  uint64_t entry_ns = 0;
  std::array<uint64_t, SYSCALL_ARGUMENTS> arguments{};
  int64_t result = 0;
  std::vector<Captured> captured;

  // Null if it was not asked for, or could not be read.
  const Captured* Find(syscall_capture_kind capture, uint8_t place) const {
    for (const Captured& piece : captured) {
      if (piece.kind == capture && piece.place == place) return &piece;
    }
    return nullptr;
  }
};

// Fills in SyscallRecords from what the BPF programs sent, and owns the text that it makes for
// them.
class RecordParser {
 public:
  // `bytes` are a syscall_record and its items.
  SyscallRecord& Parse(std::string_view bytes);
  SyscallRecord& Begin(const syscall_entry& entry);
  // Adds the readable items that the record lacks. With `preferred`, they replace those it has.
  void AddItems(std::string_view items, bool preferred);
  // The same for one piece, which is copied.
  void AddCopy(Captured piece);
  void KeepCaptures(size_t count) { record_.captured.resize(count); }

 private:
  void Add(Captured piece, bool preferred);
  void SetRegisters(std::string_view bytes);
  std::string& NewText();
  std::string_view PathOfFile(const Captured& piece);
  std::string_view GivenArguments(std::string_view after_exec) const;

  SyscallRecord record_;
  // Each capture can come in two records, and from /proc.
  std::array<std::string, size_t{3} * SYSCALL_MAX_CAPTURES> texts_;
  size_t used_texts_ = 0;
  std::vector<uint64_t> registers_;
  std::vector<std::string_view> names_;
};

}  // namespace tracerd::inline kernel_syscalls
