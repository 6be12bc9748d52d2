// A small heap of V8 objects, laid out as in Node 24, for the decoder to read.
#pragma once

#include <vector>

#include "lib/runtimes/v8/layout.h"

namespace tracerd::rig {

class V8Image final : public TargetMemory {
 public:
  struct Function {
    uint64_t closure = 0, shared = 0, bytecode = 0, identity = 0;
  };

  static V8Layout Layout();

  V8Image();
  explicit V8Image(std::string_view bytes) : bytes_(bytes) {}

  bool Read(uint64_t address, std::span<char> bytes) override;
  const std::string& bytes() const { return bytes_; }
  void SetField(uint64_t object, uint64_t offset, uint64_t word);

  // Each returns the object's tagged pointer. A string's shape depends on `shape`.
  uint64_t String(std::u16string_view text, uint32_t shape = 0);
  uint64_t Script(uint32_t id, uint64_t name, uint64_t source);
  // Its bytecode is at `start` in the source, and from offset 1 on at `position`.
  Function AddFunction(uint64_t name, uint64_t script, uint32_t start, uint32_t position,
                       uint32_t locals = 0);
  // Code in which `inner` is inlined at `call`. Returns an address that is at `position` in it.
  uint64_t OptimisedCode(const Function& outer, uint32_t call, const Function& inner,
                         uint32_t position);

 private:
  uint64_t Object(uint32_t type, const std::vector<uint64_t>& fields, std::string_view tail = "");
  uint64_t ByteArray(std::string_view bytes);

  std::string bytes_;
  uint32_t function_count_ = 0;
};

}  // namespace tracerd::rig
