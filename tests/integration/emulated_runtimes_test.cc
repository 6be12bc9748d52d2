// Java and Node in an emulated guest, which is the only arm64 machine that the tests have. It would
// spend all its time on samples at the rates of the runtimes' own suites.
#include "tests/support/managed_profile.h"

namespace tracerd::rig {
namespace {

class ReleaseEmulatedRuntimes : public DaemonTest {
 protected:
  void ExpectKnownShares(const Args& command, const std::array<std::string_view, 3>& functions) {
    Args args = {"profile", "-F", "29", "--format", "json", "--"};
    args.insert(args.end(), command.begin(), command.end());
    const ManagedProfile profile(RunProgram(
        daemon().CtlCommand(args), {.user = kPlainUser, .timeout = std::chrono::seconds(240)}));
    profile.ExpectKnownShares(functions);
    const auto samples = profile.With(functions[0]);
    EXPECT_GE(std::ranges::count(samples, true, &ManagedProfile::Sample::is_whole),
              samples.size() * 9 / 10)
        << profile;
  }

  TempDir temp_;
};

TEST_F(ReleaseEmulatedRuntimes, JavaHasItsKnownShares) {
  OutputOf({"javac", "-J-XX:TieredStopAtLevel=1", "-d", temp_.path(), "-sourcepath",
            SourcePath("tests/workloads/java"),
            SourcePath("tests/workloads/java/shop/KnownShares.java")});
  ExpectKnownShares(
      {"java", "-cp", temp_.path(), "shop.KnownShares", "15"},
      {"shop.KnownShares.heavy", "shop.KnownShares.medium", "shop.KnownShares.light"});
}

TEST_F(ReleaseEmulatedRuntimes, NodeHasItsKnownShares) {
  const std::string script =
      temp_.Copy(SourcePath("tests/workloads/node/known_shares.js"), "known_shares.js", 0644);
  ExpectKnownShares({"node", script, "15"}, {"seventy", "twenty", "ten"});
}

}  // namespace
}  // namespace tracerd::rig
