// The commands that docs/install.md gives for installing without a package, and for removing that.
#include <algorithm>
#include <filesystem>
#include <vector>

#include "tests/support/manual.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

namespace fs = std::filesystem;

// Types the page's commands that tests/manual/expectations.txt leaves to this test for `what`.
void TypeInstallBlock(const std::string& what) {
  int typed = 0;
  std::vector<Step> steps = StepsOf(ReadPage("docs/install.md"));
  // The archive's section, which comes first, ends in the same commands.
  steps.erase(steps.begin(), std::ranges::find_if(steps, [](const Step& step) {
                return step.command.starts_with("sudo cmake --install");
              }));
  for (const Step& step : steps) {
    const Expectation* expectation = ExpectationFor(step);
    if (expectation == nullptr || expectation->excuse != "SystemdInstall runs it, to " + what)
      continue;
    ASSERT_TRUE(step.command.starts_with("sudo ")) << step.command;
    OutputOf({"bash", "-c", step.command.substr(5)},
             {.directory = SourcePath(""), .timeout = 2 * kDefaultTimeout});
    ++typed;
  }
  EXPECT_GT(typed, 0);
}

TEST(SystemdInstall, WithoutAPackageItServesAndIsRemovedAgain) {
  ASSERT_NO_FATAL_FAILURE(TypeInstallBlock("install"));
  EXPECT_THAT(OutputOf({"systemctl", "show", "-p", "ExecStart", "tracerd"}),
              testing::HasSubstr("/usr/local/sbin/tracerd"));
  const std::string profile =
      OutputOf({"/usr/local/bin/tracerctl", "profile", "--", Workload("split_spin"), "50"},
               {.user = kPlainUser});
  EXPECT_THAT(profile, testing::HasSubstr("spin_heavy"));

  ASSERT_NO_FATAL_FAILURE(TypeInstallBlock("remove"));
  EXPECT_NE(RunProgram({"systemctl", "is-active", "tracerd"}).status, 0);
  for (const char* folder : {"bin", "sbin", "libexec", "lib/systemd", "lib/sysusers.d", "share"}) {
    for (const auto& entry : fs::recursive_directory_iterator(fs::path("/usr/local") / folder)) {
      if (entry.is_directory() && !entry.is_symlink()) continue;
      EXPECT_THAT(entry.path().string(), testing::Not(testing::HasSubstr("tracer")));
    }
  }
  EXPECT_TRUE(fs::exists("/etc/tracerd/tracerd.toml"));

  // The tests of the package may come next in this guest.
  for (const char* folder : {"/etc/tracerd", "/run/tracerd"}) fs::remove_all(folder);
  OutputOf({"systemctl", "daemon-reload"});
}

}  // namespace
}  // namespace tracerd::rig
