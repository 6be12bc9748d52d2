// The one conversion between offsets in a file and its ELF addresses.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tracerd::inline binary {

// The part of a PT_LOAD segment that is backed by the file.
struct LoadSegment {
  uint64_t offset;
  uint64_t address;
  uint64_t size;
};

struct ElfLayout {
  std::vector<LoadSegment> segments;

  std::optional<uint64_t> AddressOf(uint64_t offset) const {
    for (const LoadSegment& segment : segments) {
      if (offset - segment.offset < segment.size) return offset - segment.offset + segment.address;
    }
    return std::nullopt;
  }

  std::optional<uint64_t> OffsetOf(uint64_t address) const {
    for (const LoadSegment& segment : segments) {
      if (address - segment.address < segment.size) {
        return address - segment.address + segment.offset;
      }
    }
    return std::nullopt;
  }
};

}  // namespace tracerd::inline binary
