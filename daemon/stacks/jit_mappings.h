// Where one process's mappings of generated code start. Code there that has no name counts as one
// function for each mapping.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tracerd::inline stacks {

class JitMappings {
 public:
  // Replaces the mappings that start inside this one.
  void Add(uint64_t start, uint64_t end) {
    const auto first = std::ranges::lower_bound(starts_, start);
    const auto last = std::lower_bound(first, starts_.end(), end);
    if (last - first == 1 && *first == start) return;
    starts_.insert(starts_.erase(first, last), start);
    if (starts_.size() > kMaxStarts) starts_ = {start};
  }

  // How far `address` is into its mapping.
  uint32_t OffsetOf(uint64_t address) const {
    const auto after = std::ranges::upper_bound(starts_, address);
    return after == starts_.begin() ? 0 : address - after[-1];
  }

  size_t memory_bytes() const { return starts_.capacity() * sizeof(uint64_t); }

 private:
  static constexpr size_t kMaxStarts = 16384;

  std::vector<uint64_t> starts_;
};

}  // namespace tracerd::inline stacks
