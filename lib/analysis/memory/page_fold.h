// Samples by page and function.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "lib/analysis/fold_limits.h"
#include "lib/analysis/memory/memory_sample.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline analysis {

// One function's samples on one page.
struct PageUse {
  uint64_t page = 0;
  // For PageFold::function.
  uint32_t function = 0;
  uint64_t samples = 0;
  uint64_t weight = 0;
  uint64_t first_ns = kNever;
};

// Samples in a stretch of pages during a stretch of time.
struct HeatCell {
  uint64_t first_page = 0;
  uint64_t column = 0;
  uint64_t samples = 0;
};

// A mapping, with any of the same name that have overlapped or touched it, as when a heap grows.
// By physical address it is a stretch of a NUMA node, and has no process.
struct MemoryArea {
  uint64_t pid = 0;
  std::string comm;
  std::string mapping;
  uint64_t first_page = 0;
  uint64_t end_page = 0;
  uint64_t samples = 0;
  // Both by rising page.
  std::vector<PageUse> uses;
  std::vector<HeatCell> heat;

  std::span<const PageUse> UsesIn(uint64_t first, uint64_t end) const;
};

// A heat cell of an area of that many pages spans 2 to the power of this.
int HeatRowShift(uint64_t pages);

struct PageFoldOptions {
  // Of virtual addresses.
  AddressRange range;
  int page_shift = 12;
  bool physical = false;
  bool keeps_heat = false;
};

class PageFold {
 public:
  explicit PageFold(const PageFoldOptions& options) : options_(options) {}

  // The rows of one source, in time order.
  void Add(const Rows& rows);

  // Those with the most samples first.
  std::vector<MemoryArea> Areas() const;
  const std::string& function(uint32_t id) const { return functions_[id]; }
  const PageFoldOptions& options() const { return options_; }
  uint64_t samples() const { return samples_; }

  // Heat columns follow each other from the first sample on.
  uint64_t start_ns() const { return start_ns_; }
  uint64_t column_ns() const { return column_ns_; }
  uint64_t columns() const { return columns_; }

 private:
  // All that one process has mapped under one name.
  struct Backing {
    uint64_t pid = 0;
    std::string comm;
    std::string name;
    // From first page to end page; no two touch.
    std::map<uint64_t, uint64_t> extents;
    absl::flat_hash_map<std::pair<uint64_t, uint32_t>, PageUse> uses;
    // By first page and column.
    absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> heat;

    void AddExtent(uint64_t first, uint64_t end);
  };

  // These two give null if there is no room.
  PageUse* UseOf(Backing& backing, uint64_t page, uint32_t function);
  Backing* BackingOf(const Rows& rows, const MemoryFields& fields, size_t row);
  AddressRange ExtentOf(const Rows& rows, const MemoryFields& fields, size_t row,
                        uint64_t address) const;
  uint32_t FunctionOf(const Segment& segment, uint64_t frame);
  uint32_t FunctionNamed(std::string name);
  uint64_t ColumnOf(uint64_t time_ns);

  PageFoldOptions options_;
  std::map<std::pair<uint64_t, std::string>, Backing> backings_;
  std::vector<std::string> functions_;
  StringMap<uint32_t> function_ids_;
  // Its address names this fold to a segment. Segments share it, so no later fold has the same.
  std::shared_ptr<char> identity_ = std::make_shared<char>();
  uint64_t samples_ = 0;
  FoldRoom use_room_{kPageUseLimit};
  // For backings, and for the uses that have no function since the other room is full.
  FoldRoom page_room_{kPageLimit};
  uint64_t start_ns_ = 0;
  uint64_t column_ns_ = 125 * kMicrosecond;
  uint64_t columns_ = 0;
};

}  // namespace tracerd::inline analysis
