// How many samples, and how many distinct hot pages, had been seen after each second.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <vector>

#include "lib/analysis/fold_limits.h"
#include "lib/analysis/memory/memory_sample.h"

namespace tracerd::inline analysis {

struct Growth {
  uint64_t samples = 0;
  uint64_t hot_samples = 0;
  uint64_t hot_pages = 0;

  bool operator==(const Growth&) const = default;
};

// Counts only samples in `range`, and seconds from the first of those. Give it rows in time order.
class GrowthFold {
 public:
  GrowthFold(AddressRange range, AddressRange hot, int page_shift)
      : range_(range), hot_(hot), page_shift_(page_shift) {}

  void Add(const Rows& rows);

  struct Second {
    // From 1.
    uint64_t number;
    Growth total;
  };

  // The totals at the end of each second that has ended since the last call. Of the seconds
  // without a sample only the first 10,000 are given, so that a damaged time cannot fill the disk.
  std::vector<Second> TakeSeconds() { return std::exchange(seconds_, {}); }
  // The number of the second that has not ended.
  uint64_t second() const { return second_; }
  const Growth& total() const { return total_; }

 private:
  void EndSecondsBefore(uint64_t number);

  AddressRange range_;
  AddressRange hot_;
  int page_shift_;
  // A bit for each hot page that has been seen, by its number divided by 64.
  absl::flat_hash_map<uint64_t, uint64_t> seen_;
  FoldRoom room_{kHotStretchLimit};
  uint64_t start_ns_ = 0;
  uint64_t second_ = 1;
  uint64_t quiet_seconds_ = 0;
  std::vector<Second> seconds_;
  Growth total_;
};

}  // namespace tracerd::inline analysis
