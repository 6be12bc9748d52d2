#include "lib/perf/ring_loss.h"

#include <gtest/gtest.h>

namespace tracerd {
namespace {

constexpr uint64_t kRing = 4096;
constexpr uint64_t kRecord = 64;

TEST(RingLoss, RecordsAndTheKernelsCountAreReportedOnceBetweenThem) {
  RingLoss loss(kRing);
  EXPECT_EQ(loss.OnLostRecord(5), 5);
  EXPECT_EQ(loss.OnKernelCount(8), 3);
  EXPECT_EQ(loss.OnLostRecord(3), 0);
  EXPECT_EQ(loss.OnLostRecord(2), 2);
  EXPECT_EQ(loss.OnKernelCount(10), 0);
}

TEST(RingLoss, AFullRingIsUnsettledUntilTheKernelIsAsked) {
  RingLoss loss(kRing);
  loss.BeginRound(kRing - kRecord, kRecord);
  loss.BeginRound(0, 0);
  EXPECT_TRUE(loss.is_full());
  loss.BeginRound(kRecord, kRecord);
  EXPECT_FALSE(loss.is_full());
  EXPECT_TRUE(loss.unsettled());
  loss.OnKernelCount(1);
  EXPECT_FALSE(loss.unsettled());
}

TEST(RingLoss, ALossHadRoomOnlyIfTheRingCannotHaveFilled) {
  RingLoss loss(kRing);
  loss.BeginRound(kRing / 2, kRecord);
  loss.EndRound(kRing / 4);
  loss.OnKernelCount(2);
  EXPECT_EQ(loss.lost_with_room(), 2);
  loss.BeginRound(kRing / 2, kRecord);
  loss.EndRound(kRing / 2);
  EXPECT_EQ(loss.lost_with_room(), 0);
}

}  // namespace
}  // namespace tracerd
