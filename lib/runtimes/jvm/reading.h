// Reads HotSpot's plain values, C strings and packed numbers.
#pragma once

#include <string>

#include "lib/runtimes/target_memory.h"

namespace tracerd::inline runtimes::jvm {

// 0 if it cannot be read. So a chain of pointers needs a check only at its end.
template <typename Value = uint64_t>
Value ValueAt(TargetMemory& memory, uint64_t address) {
  return memory.Load<Value>(address).value_or(0);
}

// Empty if it cannot be read, or is no short text in ASCII.
std::string CStringAt(TargetMemory& memory, uint64_t address);

// Reads what HotSpot's CompressedWriteStream wrote. After a bad read it gives zeros.
class PackedReader {
 public:
  // `version` is the JDK's, such as 17.
  PackedReader(TargetMemory& memory, uint64_t address, int version)
      : memory_(memory), address_(address), unused_bytes_(version >= 20 ? 1 : 0) {}

  uint8_t Byte();
  uint32_t Unsigned();
  int32_t Signed();
  bool ok() const { return ok_; }

 private:
  TargetMemory& memory_;
  uint64_t address_;
  // Since JDK 20, no number has a zero byte in it.
  const uint32_t unused_bytes_;
  bool ok_ = true;
};

}  // namespace tracerd::inline runtimes::jvm
