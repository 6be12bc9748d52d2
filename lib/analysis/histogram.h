// The one histogram layout: log-linear, with 32 buckets per power of two. Values below 64 have a
// bucket each, and no bucket is wider than 1/32 of its lowest value.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace tracerd::inline analysis {

inline constexpr uint32_t kHistogramSubBits = 5;
inline constexpr uint32_t kHistogramBuckets = (65 - kHistogramSubBits) << kHistogramSubBits;

constexpr uint32_t BucketOf(uint64_t value) {
  const uint32_t shift = std::bit_width((value >> kHistogramSubBits) | 1) - 1;
  return (shift << kHistogramSubBits) + static_cast<uint32_t>(value >> shift);
}
// The lowest and the highest value of a bucket.
constexpr uint64_t BucketLow(uint32_t bucket) {
  const uint32_t octave = bucket >> kHistogramSubBits;
  const uint32_t shift = octave == 0 ? 0 : octave - 1;
  return uint64_t{bucket - (shift << kHistogramSubBits)} << shift;
}
constexpr uint64_t BucketHigh(uint32_t bucket) {
  return bucket + 1 == kHistogramBuckets ? UINT64_MAX : BucketLow(bucket + 1) - 1;
}

// Some values, summed up.
struct Tally {
  uint64_t count = 0;
  uint64_t sum = 0;
  uint64_t min = UINT64_MAX;
  uint64_t max = 0;

  static Tally Of(uint64_t value) { return {1, value, value, value}; }
  void Merge(const Tally& other) {
    count += other.count;
    sum += other.sum;
    if (other.min < min) min = other.min;
    if (other.max > max) max = other.max;
  }
};

class Histogram {
 public:
  struct Bar {
    uint64_t low;
    uint64_t high;
    uint64_t count;
  };

  void Add(uint64_t value) { AddBucket(Tally::Of(value)); }
  // Values that all lie in one bucket.
  void AddBucket(const Tally& values);
  void Merge(const Histogram& other);

  // These are exact, and 0 when it is empty.
  uint64_t count() const { return total_.count; }
  uint64_t sum() const { return total_.sum; }
  uint64_t min() const { return count() == 0 ? 0 : total_.min; }
  uint64_t max() const { return total_.max; }
  uint64_t mean() const { return count() == 0 ? 0 : sum() / count(); }

  // The nearest-rank percentile, such as 99.9, to within 1/64 of its value.
  uint64_t Percentile(double percent) const;
  // How many values lie in buckets that end at or below `value`: exact if one ends there.
  uint64_t CountUpTo(uint64_t value) const;

  // The buckets that are not empty, lowest first.
  std::vector<Bar> Buckets() const;
  // For drawing: buckets joined evenly, as finely as fits in `most` bars but never more than a
  // power of two to a bar. Empty bars between the first and the last are included.
  std::vector<Bar> Bars(size_t most) const;

 private:
  uint64_t& CountOf(uint32_t bucket);

  Tally total_;
  // Only the span of buckets in use is stored.
  uint32_t first_bucket_ = 0;
  std::vector<uint64_t> counts_;
};

}  // namespace tracerd::inline analysis
