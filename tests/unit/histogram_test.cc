#include "lib/analysis/histogram.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace tracerd {
namespace {

TEST(Histogram, BucketsTileEveryValue) {
  EXPECT_EQ(BucketLow(0), 0u);
  EXPECT_EQ(BucketOf(UINT64_MAX), kHistogramBuckets - 1);
  for (uint32_t bucket = 0; bucket < kHistogramBuckets; ++bucket) {
    ASSERT_EQ(BucketOf(BucketLow(bucket)), bucket);
    ASSERT_EQ(BucketOf(BucketHigh(bucket)), bucket);
    ASSERT_LE(BucketHigh(bucket) - BucketLow(bucket), BucketLow(bucket) / 32);
  }
  EXPECT_EQ(BucketOf(2048) - BucketOf(1024), 32u);
}

TEST(Histogram, PercentilesAreNearThoseOfTheSortedValues) {
  std::mt19937_64 random(1);
  std::vector<uint64_t> values;
  Histogram whole;
  for (int i = 0; i < 1000; ++i) {
    values.push_back(random() >> (20 + random() % 40));
    whole.Add(values.back());
  }
  std::sort(values.begin(), values.end());

  EXPECT_EQ(whole.count(), values.size());
  EXPECT_EQ(whole.min(), values.front());
  EXPECT_EQ(whole.max(), values.back());
  for (int rank = 1; rank <= 1000; ++rank) {
    ASSERT_NEAR(whole.Percentile(rank / 10.0), values[rank - 1], values[rank - 1] / 64.0 + 1)
        << rank;
  }
  EXPECT_EQ(whole.CountUpTo(1023),
            std::lower_bound(values.begin(), values.end(), 1024) - values.begin());
}

TEST(Histogram, BarsAreContiguousAndHoldEverything) {
  Histogram histogram;
  EXPECT_EQ(histogram.Percentile(50), 0u);
  EXPECT_TRUE(histogram.Bars(10).empty());
  for (const uint64_t value : {9000, 1000, 1001, 5000}) histogram.Add(value);
  const std::vector<Histogram::Bar> bars = histogram.Bars(10);
  ASSERT_LE(bars.size(), 10u);
  uint64_t count = bars[0].count;
  for (size_t i = 1; i < bars.size(); ++i) {
    EXPECT_EQ(bars[i].low, bars[i - 1].high + 1);
    count += bars[i].count;
  }
  EXPECT_EQ(count, 4u);
  EXPECT_EQ(histogram.Buckets().size(), 3u);
}

}  // namespace
}  // namespace tracerd
