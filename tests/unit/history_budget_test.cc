#include "daemon/store/history_budget.h"

#include <gtest/gtest.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"

namespace tracerd {
namespace {

class HistoryBudgetTest : public testing::Test {
 protected:
  HistoryBudgetTest() {
    QuotaLimits limits = QuotaLimits::Defaults();
    limits.own[static_cast<size_t>(Resource::kHistory)] = 100 * kMiB;
    quotas_.SetLimits(limits);
    spec_.set_name("kept");
    spec_.set_keep_ns(600 * kSecond);
  }

  Quotas quotas_;
  const Caller owner_{.scope = Scope::kOwn};
  v1::SessionSpec spec_;
  HistoryBudget budget_{quotas_, owner_};
};

TEST_F(HistoryBudgetTest, ForATimeItGrowsUntilOnlyOneCommandFitsAndShrinksAgain) {
  ASSERT_EQ(budget_.Open(spec_), OkStatus());
  EXPECT_EQ(budget_.Fit(50 * kMiB), 50 * kMiB);
  EXPECT_EQ(budget_.Fit(kGiB), 76 * kMiB);
  EXPECT_EQ(HistoryBudget(quotas_, owner_).Open(v1::SessionSpec()), OkStatus());
  EXPECT_EQ(budget_.Fit(0), 32 * kMiB);
  EXPECT_EQ(quotas_.InUse(Resource::kHistory), 32 * kMiB);
}

TEST_F(HistoryBudgetTest, ASizeIsALimit) {
  spec_.set_keep_bytes(8 * kMiB);
  ASSERT_EQ(budget_.Open(spec_), OkStatus());
  EXPECT_EQ(budget_.Fit(kGiB), 8 * kMiB);
}

}  // namespace
}  // namespace tracerd
