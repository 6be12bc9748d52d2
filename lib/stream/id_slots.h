// Remembers what each of a segment's ids has become elsewhere, so that it is looked up only once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tracerd::inline stream {

inline constexpr uint32_t kEmptySlot = UINT32_MAX;

// The slot for `id`, of the `defined` that the segment has. An undefined id shares that of id 0.
inline uint32_t& SlotFor(std::vector<uint32_t>& slots, uint64_t id, size_t defined) {
  if (slots.size() <= defined) slots.resize(defined + 1, kEmptySlot);
  return slots[id <= defined ? id : 0];
}

}  // namespace tracerd::inline stream
