#include "lib/analysis/histogram.h"

#include <algorithm>
#include <cmath>

namespace tracerd::inline analysis {

uint64_t& Histogram::CountOf(uint32_t bucket) {
  if (counts_.empty()) first_bucket_ = bucket;
  if (bucket < first_bucket_) {
    counts_.insert(counts_.begin(), first_bucket_ - bucket, 0);
    first_bucket_ = bucket;
  }
  if (bucket - first_bucket_ >= counts_.size()) counts_.resize(bucket - first_bucket_ + 1);
  return counts_[bucket - first_bucket_];
}

void Histogram::AddBucket(const Tally& values) {
  if (values.count == 0) return;
  CountOf(BucketOf(values.min)) += values.count;
  // A damaged recording could give a maximum below the minimum.
  total_.Merge({values.count, values.sum, values.min, std::max(values.min, values.max)});
}

void Histogram::Merge(const Histogram& other) {
  for (uint32_t i = 0; i < other.counts_.size(); ++i) {
    CountOf(other.first_bucket_ + i) += other.counts_[i];
  }
  total_.Merge(other.total_);
}

uint64_t Histogram::Percentile(double percent) const {
  // Without the small margin, 99.9% of 1000 would round up to rank 1000.
  const double rank = std::ceil(percent * static_cast<double>(count()) / 100 - 1e-9);
  if (rank <= 1) return min();
  if (rank >= static_cast<double>(count())) return max();
  uint64_t seen = 0;
  for (uint32_t i = 0; i < counts_.size(); ++i) {
    seen += counts_[i];
    if (static_cast<double>(seen) < rank) continue;
    const uint64_t low = std::max(BucketLow(first_bucket_ + i), min());
    const uint64_t high = std::min(BucketHigh(first_bucket_ + i), max());
    return low + (high - low) / 2;
  }
  return max();
}

uint64_t Histogram::CountUpTo(uint64_t value) const {
  uint64_t seen = 0;
  for (uint32_t i = 0; i < counts_.size() && BucketHigh(first_bucket_ + i) <= value; ++i) {
    seen += counts_[i];
  }
  return seen;
}

std::vector<Histogram::Bar> Histogram::Buckets() const {
  std::vector<Bar> buckets;
  for (uint32_t i = 0; i < counts_.size(); ++i) {
    const uint32_t bucket = first_bucket_ + i;
    if (counts_[i] != 0) buckets.push_back({BucketLow(bucket), BucketHigh(bucket), counts_[i]});
  }
  return buckets;
}

std::vector<Histogram::Bar> Histogram::Bars(size_t most) const {
  if (counts_.empty()) return {};
  const uint32_t last_bucket = first_bucket_ + counts_.size() - 1;
  uint32_t shift = 0;
  while (shift < kHistogramSubBits && (last_bucket >> shift) - (first_bucket_ >> shift) >= most) {
    ++shift;
  }
  std::vector<Bar> bars;
  for (uint32_t bar = first_bucket_ >> shift; bar <= last_bucket >> shift; ++bar) {
    bars.push_back({BucketLow(bar << shift), BucketHigh(((bar + 1) << shift) - 1), 0});
  }
  for (uint32_t i = 0; i < counts_.size(); ++i) {
    bars[((first_bucket_ + i) >> shift) - (first_bucket_ >> shift)].count += counts_[i];
  }
  return bars;
}

}  // namespace tracerd::inline analysis
