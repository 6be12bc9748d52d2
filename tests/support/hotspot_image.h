// The memory of a tiny, made-up HotSpot 17, with offsets of its own that it publishes as the real
// one does. It has one compiled method, a.Outer.run, into which b.Inner.step is inlined.
#pragma once

#include <string>

#include "lib/runtimes/jvm/layout.h"

namespace tracerd::rig {

class HotSpotImage : public TargetMemory {
 public:
  static constexpr uint64_t kStart = 0x10000;
  static constexpr uint32_t kFrameBytes = 48;
  static constexpr uint32_t kCompileId = 7;
  // Into the code. Here a.Outer.run is at line 12, and b.Inner.step at line 500.
  static constexpr uint64_t kSafepointOffset = 20;

  explicit HotSpotImage(std::string_view machine_code);

  bool Read(uint64_t address, std::span<char> into) override;

  std::string bytes;
  // What follows in `bytes` is the published tables.
  size_t data_size = 0;
  jvm::Symbols symbols;
  uint64_t blob = 0;
  uint64_t code = 0;
  uint64_t inner_method = 0;
  uint64_t inner_bytecode = 0;
  // The byte that says that the blob's block is in use.
  size_t in_use_index = 0;

 private:
  uint64_t Add(std::string_view content);
  uint64_t AddWords(std::initializer_list<uint64_t> words);
  uint64_t AddSymbol(std::string_view text);
  uint64_t AddMethod(std::string_view klass, std::string_view name, std::string_view file,
                     std::string_view lines);
  uint64_t AddHeap(std::string_view machine_code, uint64_t outer_method);
  void Publish(uint64_t heap);
  void Set(uint64_t address, uint64_t word);
};

}  // namespace tracerd::rig
