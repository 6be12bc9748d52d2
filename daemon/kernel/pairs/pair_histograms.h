// Adds up the kernel's cells over an interval, and writes them as rows.
#pragma once

#include <array>
#include <map>
#include <tuple>

#include "daemon/kernel/pairs/pair_source.h"
#include "lib/analysis/histogram.h"

namespace tracerd::inline pairs {

class PairHistograms {
 public:
  // Keeps references to its arguments.
  PairHistograms(BatchBuilder& builder, const PairRequest& request);

  void Add(const duration_key& key, const Tally& durations);
  // A pair that began, and will not be seen to end.
  void AddUnfinished(const pair_start& start);
  // Pairs have been missed, so the counts from here on are lower bounds.
  void MarkPartial() { table_ = partial_table_; }
  bool is_full() const { return cells_.size() >= kMaxCells; }
  void Clear() { cells_.clear(); }
  // Writes what has been added, and forgets it.
  void Write(uint64_t time_ns);

 private:
  static constexpr size_t kMaxCells = 1 << 16;
  using Group = std::array<uint64_t, 2>;

  BatchBuilder& builder_;
  const PairRequest& request_;
  BatchBuilder::TableId table_ = 0;
  BatchBuilder::TableId partial_table_ = 0;
  // By function, group and bucket.
  std::map<std::tuple<uint32_t, Group, uint32_t>, Tally> cells_;
};

}  // namespace tracerd::inline pairs
