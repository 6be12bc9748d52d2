// What only the first tracefs instance after a boot can show, so this suite has a guest to itself.
#include "daemon/kernel/tracefs/instance.h"
#include "tests/integration/tracing.h"

namespace tracerd::rig {
namespace {

// A session that fails early, or a daemon that is killed, never gets to size its instance.
TEST(GuestNewBoot, AnInstanceThatIsNeverSizedLeavesTheTopLevelBufferItsUsualSize) {
  ASSERT_TRUE(Instance::Create().ok());
  EXPECT_EQ(GlobalSettings()[TracefsPath("buffer_size_kb")], "usual");
}

}  // namespace
}  // namespace tracerd::rig
