// One argument of one call, as the functions that write its text see it.
#pragma once

#include <cstring>

#include "daemon/kernel/syscalls/syscall_record.h"
#include "lib/base/status.h"

namespace tracerd::sources::syscalls {

struct Argument {
  const SyscallRecord& record;
  const SyscallArgument& declared;

  uint64_t value() const { return record.call->Value(declared, record.arguments.data()); }
  // The register that is `distance` places after this argument's.
  uint64_t Neighbour(int distance) const { return record.arguments[declared.place + distance]; }
  const Captured* Find(syscall_capture_kind kind) const {
    return record.Find(kind, declared.place);
  }
  size_t word_bytes() const { return record.call->is_32_bit ? 4 : 8; }
};

// The little-endian number of `size` bytes at `offset`; 0 if they are missing, or over 8.
inline uint64_t NumberAt(std::string_view bytes, size_t offset, size_t size) {
  uint64_t number = 0;
  if (size <= sizeof(number) && offset + size <= bytes.size()) {
    std::memcpy(&number, bytes.data() + offset, size);
  }
  return number;
}

template <typename... Args>
void Print(std::string& text, fmt::format_string<Args...> format, Args&&... args) {
  fmt::vformat_to(std::back_inserter(text), format, fmt::make_format_args(args...));
}

inline void AppendPointer(std::string& text, uint64_t address) {
  address == 0 ? void(text += "NULL") : Print(text, "{:#x}", address);
}

}  // namespace tracerd::sources::syscalls
