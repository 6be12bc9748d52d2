// Reads objects in V8's heap. An object is named by its tagged pointer, and 0 stands for one that
// could not be read, so that a chain of reads needs checking only at its end.
#pragma once

#include <absl/functional/function_ref.h>

#include "lib/runtimes/v8/layout.h"

namespace tracerd::inline runtimes {

class V8Heap {
 public:
  // Keeps references to its arguments.
  V8Heap(TargetMemory& memory, const V8Layout& layout) : memory_(memory), layout_(layout) {}

  TargetMemory& memory() { return memory_; }
  const V8Layout& layout() const { return layout_; }

  template <typename Value = uint64_t>
  Value Field(uint64_t object, uint64_t offset) {
    if (!IsV8Object(object)) return 0;
    return memory_.Load<Value>(object - kV8ObjectTag + offset).value_or(0);
  }
  std::optional<uint32_t> TypeOf(uint64_t object);
  // `object` if it has this type, and otherwise 0.
  uint64_t As(uint32_t type, uint64_t object) { return TypeOf(object) == type ? object : 0; }
  // Of any kind of array of pointers. A weak pointer is returned as a strong one.
  uint64_t Element(uint64_t array, uint64_t index);
  // The bytes of a ByteArray; empty for any other object.
  std::string ByteArray(uint64_t object);
  // The bytes that start at `offset` in an object with a length.
  std::string Contents(uint64_t object, uint32_t offset);

  bool IsString(uint64_t object);
  // Passes a string to `visit` in pieces. False if not all of it could be read.
  bool VisitString(uint64_t string, uint32_t max_length,
                   absl::FunctionRef<void(std::u16string_view)> visit);
  // A name or a path, in UTF-8.
  std::optional<std::string> Text(uint64_t string);

 private:
  bool VisitCharacters(uint64_t address, bool is_one_byte, uint64_t start, uint64_t length,
                       absl::FunctionRef<void(std::u16string_view)> visit);

  TargetMemory& memory_;
  const V8Layout& layout_;
};

}  // namespace tracerd::inline runtimes
