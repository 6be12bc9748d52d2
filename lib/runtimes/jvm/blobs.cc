#include "lib/runtimes/jvm/blobs.h"

#include "lib/runtimes/jvm/reading.h"

namespace tracerd::inline runtimes::jvm {
namespace {

constexpr uint32_t kMaxHeaps = 8;
constexpr int kMaxHops = 8192;
constexpr uint32_t kMaxFrameWords = 1 << 17;
constexpr uint8_t kFreeSegment = 0xff;

// A heap has a byte for each of its segments: 0 where a block starts, and otherwise how many
// segments to go back. Returns 0 if no block is found.
uint64_t FindBlock(TargetMemory& memory, const Layout& layout, uint64_t heap, uint64_t pc) {
  const uint64_t low = ValueAt(memory, heap + layout.heap.low);
  const auto shift = ValueAt<uint32_t>(memory, heap + layout.heap.log2_segment_bytes);
  if (pc < low || pc >= ValueAt(memory, heap + layout.heap.high) || shift > 16) return 0;
  const uint64_t map = ValueAt(memory, heap + layout.heap.segment_map);
  uint64_t segment = (pc - low) >> shift;
  for (int hop = 0; hop < kMaxHops; ++hop) {
    const uint8_t back = memory.Load<uint8_t>(map + segment).value_or(kFreeSegment);
    if (back == 0) return low + (segment << shift);
    if (back == kFreeSegment || back > segment) break;
    segment -= back;
  }
  return 0;
}

bool IsInUse(TargetMemory& memory, const Layout& layout, uint64_t blob) {
  const uint64_t block = blob - layout.heap.block_header_bytes;
  return ValueAt<uint8_t>(memory, block + layout.heap.block_is_used) == 1;
}

Blob ReadBlob(TargetMemory& memory, const Layout& layout, uint64_t address) {
  Blob blob{.address = address};
  blob.code = layout.version < 23 ? ValueAt(memory, address + layout.blob.code)
                                  : address + ValueAt<uint32_t>(memory, address + layout.blob.code);
  blob.end = address + ValueAt<uint32_t>(memory, address + layout.blob.size);
  blob.name = CStringAt(memory, ValueAt(memory, address + layout.blob.name));
  const auto frame_words = ValueAt<uint32_t>(memory, address + layout.blob.frame_words);
  blob.frame_bytes = frame_words <= kMaxFrameWords ? 8 * frame_words : 0;
  // The field has shrunk from 32 bits to 16, and its values always fitted.
  blob.frame_complete = blob.code + ValueAt<int16_t>(memory, address + layout.blob.frame_complete);
  return blob;
}

}  // namespace

std::optional<Blob> FindBlob(TargetMemory& memory, const Layout& layout, uint64_t pc) {
  const uint64_t heaps = ValueAt(memory, layout.statics.heaps);
  const uint32_t count =
      std::min(ValueAt<uint32_t>(memory, heaps + layout.array.length), kMaxHeaps);
  const uint64_t list = ValueAt(memory, heaps + layout.array.data);
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t block = FindBlock(memory, layout, ValueAt(memory, list + 8 * i), pc);
    const uint64_t address = block + layout.heap.block_header_bytes;
    if (block == 0 || !IsInUse(memory, layout, address)) continue;
    Blob blob = ReadBlob(memory, layout, address);
    if (blob.code > address && blob.Holds(pc) && !blob.name.empty()) return blob;
  }
  return std::nullopt;
}

uint64_t IdentityOfBlob(TargetMemory& memory, const Layout& layout, uint64_t address,
                        bool is_method) {
  // Up to JDK 19, code outlasts its class for a while.
  const bool is_orphan = is_method && ValueAt(memory, address + layout.nmethod.method) == 0;
  if (is_orphan || !IsInUse(memory, layout, address)) return 0;
  const uint64_t number = ValueAt<uint32_t>(
      memory, address + (is_method ? layout.nmethod.compile_id : layout.blob.size));
  return (number << 32 ^ ValueAt(memory, address + layout.blob.name) << 1) | 1;
}

}  // namespace tracerd::inline runtimes::jvm
