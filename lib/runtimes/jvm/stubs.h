// Tells apart the generated code that is no Java method: the interpreter, adapters and stubs.
#pragma once

#include <map>

#include "lib/runtimes/jvm/blobs.h"
#include "lib/runtimes/jvm/questions.h"

namespace tracerd::inline runtimes::jvm {

class Stubs {
 public:
  // The address of StubCodeDesc::_list, or 0. Without it a stub has the name of its whole blob.
  explicit Stubs(uint64_t list) : list_(list) {}

  // Sets the kind in `facts`, and returns the name of what is at `pc`.
  std::string Describe(TargetMemory& memory, const Layout& layout, const Blob& blob, uint64_t pc,
                       bool is_interrupted, CodeFacts& facts);

 private:
  struct Part {
    uint64_t start = 0;
    // The address of a C string.
    uint64_t name = 0;
  };

  std::string NameOfPart(TargetMemory& memory, uint64_t pc) const;
  void ReadCodelets(TargetMemory& memory, const Layout& layout);
  void ReadRoutines(TargetMemory& memory);

  const uint64_t list_;
  uint64_t newest_routine_ = 0;
  uint32_t codelet_bytes_ = 0;
  // The interpreter's codelets and the stub routines, by their ends. None is ever freed.
  std::map<uint64_t, Part> parts_;
};

}  // namespace tracerd::inline runtimes::jvm
