// Names a Java method, from the structures that HotSpot keeps for its class.
#pragma once

#include "lib/runtimes/decoder.h"
#include "lib/runtimes/jvm/layout.h"

namespace tracerd::inline runtimes::jvm {

// "java.util.Map$Entry" for "java/util/Map$Entry". What changes from run to run in the name of a
// generated class, such as a lambda's, is left out.
std::string ClassNameOf(std::string_view internal_name);

class Method {
 public:
  // `address` is a Method*. Nothing if no method is there. Keeps references to the arguments.
  static std::optional<Method> At(TargetMemory& memory, const Layout& layout, uint64_t address);

  // Never 0.
  uint64_t Identity() const;
  bool HasBytecode() const { return code_size_ != 0; }
  // Nothing if `pointer` is not in this method's bytecode.
  std::optional<uint32_t> IndexOf(uint64_t pointer) const;
  ManagedFrame FrameAt(uint32_t bytecode_index) const;

 private:
  Method(TargetMemory& memory, const Layout& layout) : memory_(&memory), layout_(&layout) {}

  uint32_t LineAt(uint32_t bytecode_index) const;

  TargetMemory* memory_;
  const Layout* layout_;
  std::string name_;
  std::string file_;
  uint64_t code_ = 0;
  uint16_t code_size_ = 0;
  bool has_lines_ = false;
};

}  // namespace tracerd::inline runtimes::jvm
