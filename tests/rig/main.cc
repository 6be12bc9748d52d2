// The main function of both test programs.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "tests/rig/journal.h"
#include "tests/rig/machine.h"
#include "tests/rig/wait.h"

namespace tracerd::rig {
namespace {

// Ends the program, by SIGALRM, if one test hangs.
class Watchdog : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& test) override {
    const bool boots_guests = std::strstr(test.test_suite_name(), "ReleasePackage") != nullptr ||
                              std::strstr(test.test_suite_name(), "ReleaseHistory") != nullptr;
    alarm(Scaled(boots_guests ? kLimitWithGuests : kLimit).count() / 1000);
  }
  void OnTestEnd(const testing::TestInfo&) override { alarm(0); }

  static constexpr Timeout kLimit = 3 * kDefaultTimeout;
  static constexpr Timeout kLimitWithGuests = 40 * kDefaultTimeout;
};

void Exclude(const std::string& pattern) {
  std::string filter = GTEST_FLAG_GET(filter);
  filter += filter.find('-') == std::string::npos ? '-' : ':';
  GTEST_FLAG_SET(filter, filter + pattern);
}

// A parameterised suite's name follows a prefix and a slash.
std::string SuitesNamed(std::string_view start) { return fmt::format("{0}*:*/{0}*.*", start); }

void ExcludeSuitesForOtherPlaces() {
  // For arm64, a guest stands in for the host, and the host compares itself with a guest.
  const bool for_arm64 = getenv("TRACERD_TEST_ARM64") != nullptr;
  if (!InGuest() || !for_arm64) Exclude(SuitesNamed(InGuest() ? "Host" : "Guest"));
  if (InGuest() || !for_arm64) Exclude(SuitesNamed("Cross"));
  if (getenv("TRACERD_TEST_RELEASE") == nullptr) Exclude(SuitesNamed("Release"));
  if (!InGuest() || access("/run/systemd/system", F_OK) != 0) Exclude(SuitesNamed("Systemd"));
}

}  // namespace
}  // namespace tracerd::rig

int main(int argc, char** argv) {
  namespace rig = tracerd::rig;
  testing::InitGoogleMock(&argc, argv);
  umask(022);
  signal(SIGPIPE, SIG_IGN);
  setvbuf(stdout, nullptr, _IOLBF, 0);
  if (!GTEST_FLAG_GET(list_tests)) rig::ExcludeSuitesForOtherPlaces();

  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  listeners.Append(new rig::Watchdog);
  if (const char* path = getenv("TRACERD_TEST_JOURNAL")) {
    for (const std::string& test : rig::TestsInJournal(path)) rig::Exclude(test);
    listeners.Append(rig::MakeJournal(path).release());
  }
  return RUN_ALL_TESTS();
}
