// Each page's commands, typed in order by a newcomer on a host with systemd and the package.
#include <filesystem>
#include <set>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "tests/rig/rig.h"
#include "tests/support/manual.h"

namespace tracerd::rig {
namespace {

namespace fs = std::filesystem;

// As tests/manual/arrange makes them.
constexpr uid_t kAda = 4242;
constexpr char kFolder[] = "/home/guest-ada/app";

void Arrange(const std::string& what) {
  const Outcome outcome = RunProgram({SourcePath("tests/manual/arrange"), what});
  ASSERT_EQ(outcome.status, 0) << "arrange " << what << "\n" << outcome;
}

Outcome Type(const std::string& command, bool with_scope_host = false) {
  const User ada{kAda, with_scope_host ? TracerMember().groups : std::vector<gid_t>()};
  // The PATH is the one that Debian gives a plain user.
  return RunProgram(
      {"bash", "-eo", "pipefail", "-c", command},
      {.user = ada,
       .env = {"HOME=/home/guest-ada", "USER=ada", "PATH=/usr/local/bin:/usr/bin:/bin"},
       .directory = kFolder,
       .timeout = 2 * kDefaultTimeout});
}

bool RunsUntilStopped(const std::string& command) {
  return HasMatch(command,
                  "^tracerctl (top|run)|tracerctl .* (-p|-a|--duration|--watch)( |$)|^ .* -a$") &&
         !HasMatch(command, "--detach");
}

std::vector<std::string> Unseen(const Expectation& expectation, const Outcome& outcome) {
  std::vector<std::string> unseen;
  for (const std::string& expression : expectation.shows) {
    if (!HasMatch(outcome.out + outcome.err, expression)) unseen.push_back(expression);
  }
  return unseen;
}

void Take(const Step& step, const Expectation& expectation) {
  SCOPED_TRACE(step.place + ": " + step.command);
  const uint64_t start_ns = NowNs();
  if (!expectation.given.empty()) Arrange(expectation.given);
  const std::string script = step.command + "\n" + expectation.then;
  Outcome outcome;
  if (RunsUntilStopped(step.command)) {
    // The one change to a command: it measures only for as long as it takes to see something.
    for (const char* duration : {"1s", "3s", "10s"}) {
      outcome = Type(fmt::format("tracerctl() {{ command tracerctl \"$@\" --duration {}; }}\n{}",
                                 duration, script),
                     step.needs_scope_host);
      if (outcome.status == expectation.status && Unseen(expectation, outcome).empty()) break;
    }
  } else {
    outcome = Type(script, step.needs_scope_host);
  }
  fmt::print("$ {}\n{:.600}{:.600}\n[{} ms]\n", step.command, outcome.out, outcome.err,
             (NowNs() - start_ns) / kMillisecond);
  EXPECT_EQ(outcome.status, expectation.status) << outcome;
  EXPECT_THAT(Unseen(expectation, outcome), testing::IsEmpty()) << outcome;
}

class SystemdManual : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!fs::exists(kFolder)) {
      ASSERT_NO_FATAL_FAILURE(Arrange("newcomer"));
      ASSERT_NO_FATAL_FAILURE(Install());
    }
    for (const auto& entry : fs::directory_iterator(kFolder)) files_before_.insert(entry.path());
  }

  static void Install() {
    for (const Step& step : StepsOf(ReadPage("docs/install.md"))) {
      if (!step.command.starts_with("sudo apt install")) continue;
      const Outcome outcome = Type(step.command);
      ASSERT_EQ(outcome.status, 0) << outcome;
    }
    ASSERT_TRUE(fs::exists("/run/tracerd/tracerd.sock"));
  }

  // No page may depend on what another has left.
  void TearDown() override {
    if (files_before_.empty()) return;
    for (const auto& entry : fs::directory_iterator(kFolder)) {
      if (!files_before_.contains(entry.path())) fs::remove_all(entry.path());
    }
    Arrange("fresh_service");
  }

  std::set<fs::path> files_before_;
};

// HostManual sees to it that each other step has an excuse.
TEST_P(SystemdManual, EachCommandDoesWhatThePageSays) {
  for (const Step& step : StepsOf(ReadPage(GetParam()))) {
    const Expectation* expectation = ExpectationFor(step);
    if (expectation != nullptr && expectation->excuse.empty()) Take(step, *expectation);
  }
}

std::string TestNameOf(const testing::TestParamInfo<const char*>& page) {
  std::string name = fs::path(page.param).stem();
  std::ranges::replace(name, '-', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Pages, SystemdManual, testing::ValuesIn(kPagesToRun), TestNameOf);

}  // namespace
}  // namespace tracerd::rig
