// A daemon that can open no more files refuses what needs one.
#include <sys/resource.h>

#include "tests/rig/sanitizers.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using HostFdLimit = DaemonTest;

TEST_F(HostFdLimit, AClientIsTurnedAwayIfGrpcHasNoRoomToStart) {
  const auto list = [&] { return Ctl(kRoot, {"session", "list"}).status; };
  ASSERT_EQ(list(), 0);
  // Until gRPC has shut down. ThreadSanitizer has a thread of its own.
  const uint64_t threads = DaemonIsSanitized() ? 2 : 1;
  ASSERT_TRUE(WaitUntil([&] { return StatusKiB(daemon().pid(), "Threads") <= threads; }));
  // Its fds are closed after its threads have ended, by the thread that also reloads.
  daemon().process().Signal(SIGHUP);
  ASSERT_TRUE(daemon().process().WaitForErr("config"));

  rlimit usual{};
  ASSERT_EQ(prlimit(daemon().pid(), RLIMIT_NOFILE, nullptr, &usual), 0);
  const size_t at_rest = OpenFds(daemon().pid());
  // The connection itself takes two.
  for (const rlim_t spare : {2, 3, 4}) {
    const rlimit few{at_rest + spare, usual.rlim_max};
    ASSERT_EQ(prlimit(daemon().pid(), RLIMIT_NOFILE, &few, nullptr), 0);
    EXPECT_NE(list(), 0) << spare;
  }
  EXPECT_TRUE(daemon().process().WaitForErr("cannot start gRPC: Too many open files"));
  ASSERT_EQ(prlimit(daemon().pid(), RLIMIT_NOFILE, &usual, nullptr), 0);
  EXPECT_EQ(list(), 0);
}

}  // namespace
}  // namespace tracerd::rig
