#include "lib/runtimes/v8/code_finder.h"

#include "lib/base/units.h"

namespace tracerd::inline runtimes {
namespace {

constexpr uint64_t kMaxCodeBytes = 1 * kMiB;
constexpr size_t kMaxHeaders = 65536;
constexpr uint64_t kCodeAlignment = 32;
constexpr uint32_t kInstructionsCode = 8;
constexpr uint32_t kCodeInstructions = 32;

// `header` is where an object that holds instructions may start.
std::optional<V8Code> CodeAt(V8Heap& heap, uint64_t header) {
  const V8Layout& layout = heap.layout();
  const uint64_t instructions = heap.As(layout.types.instructions, header + kV8ObjectTag);
  if (instructions == 0) return std::nullopt;
  V8Code code{.object = instructions, .start = header + layout.instructions_start};
  if (layout.types.instructions != layout.types.code) {
    code.object = heap.As(layout.types.code, heap.Field(instructions, kInstructionsCode));
    if (heap.Field(code.object, kCodeInstructions) != instructions) return std::nullopt;
  }
  return code;
}

bool Holds(V8Heap& heap, const std::optional<V8Code>& code, uint64_t address) {
  return code &&
         address - code->start < heap.Field<uint32_t>(code->object, heap.layout().code_size);
}

}  // namespace

std::optional<V8Code> V8CodeFinder::Find(V8Heap& heap, uint64_t address) {
  if (const auto known = headers_.lower_bound(address); known != headers_.end()) {
    if (const auto code = CodeAt(heap, *known); Holds(heap, code, address)) return code;
  }
  // The instructions follow their object's header, which starts with a pointer to its map.
  const uint64_t last = address - address % kCodeAlignment - heap.layout().instructions_start;
  for (uint64_t distance = 0; distance < kMaxCodeBytes; distance += kCodeAlignment) {
    const uint64_t header = last - distance;
    const std::optional<uint64_t> map = heap.memory().Word(header);
    if (!map) break;
    const std::optional<V8Code> code = IsV8Object(*map) ? CodeAt(heap, header) : std::nullopt;
    if (!code) continue;
    if (!Holds(heap, code, address)) break;
    if (headers_.size() == kMaxHeaders) headers_.clear();
    headers_.erase(headers_.lower_bound(address), headers_.lower_bound(header));
    headers_.insert(header);
    return code;
  }
  return std::nullopt;
}

}  // namespace tracerd::inline runtimes
