// Decodes system calls into the rows of lib/stream/syscall_rows.h.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "daemon/sources/syscalls/argument_types.h"
#include "daemon/tasks/task_table.h"
#include "lib/stream/syscall_rows.h"

namespace tracerd::sources::syscalls {

// As strace names it, also where we know only its number.
std::string NameOf(const Syscall& call, int32_t number);

// What must be copied out of the process to decode that call.
std::vector<syscall_capture> CapturesFor(const Syscall& call, const CaptureOptions& options);

class CallRows {
 public:
  CallRows(BatchBuilder& builder, const CaptureOptions& options)
      : builder_(builder), options_(options) {}

  // `stack` is an id in the builder.
  void Write(const SyscallRecord& record, SyscallState state, uint32_t stack);

 private:
  struct Table {
    BatchBuilder::TableId id = 0;
    // One for each of the call's arguments.
    std::vector<ArgumentType> types;
  };

  const Table& TableFor(const SyscallRecord& record);
  uint64_t* WriteArgument(const ArgumentType& type, const Argument& argument, uint64_t* cell);
  uint32_t FileOf(const SyscallRecord& record, uint8_t place);

  BatchBuilder& builder_;
  const CaptureOptions options_;
  // By slot, and for the slots that many numbers share, by number.
  absl::flat_hash_map<std::pair<uint16_t, int32_t>, Table> tables_;
  Task task_;
  std::string text_;
};

}  // namespace tracerd::sources::syscalls
