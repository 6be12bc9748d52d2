// The screen of `tracerctl top`, driven in tmux as a plain user.
#include <gmock/gmock.h>

#include <map>
#include <regex>

#include "lib/base/text.h"
#include "tests/support/cgroup_tree.h"
#include "tests/support/remote.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using testing::HasSubstr;
using testing::Not;

class HostTop : public DaemonTest {
 protected:
  void Open(int width, int height, const Args& options = {}) {
    Type(width, height, daemon().CtlCommand(Args{"top", "-I", "200ms"} + options));
  }
  void Type(int width, int height, const Args& command) {
    server_.emplace(Args{"tmux", "-u", "-f", "/dev/null", "-S", temp_.Path("tmux"), "-D"},
                    ProcessOptions{.user = kPlainUser,
                                   .env = {"SHELL=/bin/sh", "LANG=C.UTF-8"},
                                   .directory = temp_.path()});
    ASSERT_TRUE(WaitUntil([&] { return Tmux({"-N", "show", "-g"}).status == 0; }));
    ASSERT_EQ(Tmux({"new", "-d", "-c", temp_.path(), "-x", std::to_string(width), "-y",
                    std::to_string(height),
                    fmt::format("{}; echo status $?; read _", fmt::join(command, " "))})
                  .status,
              0);
  }
  void TearDown() override {
    if (server_) server_->Stop(SIGTERM);
  }

  Outcome Tmux(const Args& args) const {
    return RunProgram(kPlainUser, Args{"tmux", "-u", "-S", temp_.Path("tmux")} + args);
  }
  void Press(const Args& keys) const { EXPECT_EQ(Tmux(Args{"send-keys"} + keys).status, 0); }
  std::string Screen() const { return Tmux({"capture-pane", "-p"}).out; }

  // Waits for a screen that `pattern` is found in.
  testing::AssertionResult Shows(const std::string& pattern) {
    const std::regex expression(pattern);
    if (WaitUntil([&] { return std::regex_search(screen_ = Screen(), expression); }))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "no " << pattern << " in\n" << screen_;
  }

  CgroupTree tree_;
  const Process busy_{tree_.In("user@65534.service/app.slice/busy.service",
                               {Workload("split_spin"), "1000000"}, kPlainUser)};
  const Process secret_{tree_.In("secret.service", {"sleep", "1000"}, kOtherUser)};
  std::optional<Process> server_;
  std::string screen_;
};

TEST_F(HostTop, GoesDownFromAUnitToCallersAndSavesARecording) {
  Open(80, 24);
  ASSERT_TRUE(Shows("your processes[^]*THROT%[^]*busy.service[^]*q quit"));
  EXPECT_THAT(screen_, Not(HasSubstr("secret")));
  Press({"/", "busy", "Enter", "Enter"});
  ASSERT_TRUE(Shows("Units > busy.service .user 65534.[^]* " + busy_.pid_text() + " .*split_spin"));
  Press({"Enter"});
  ASSERT_TRUE(Shows("all threads[^]*" + busy_.pid_text() + " split_spin"));
  EXPECT_EQ(Sessions(daemon()).size(), 1);
  Press({"Enter"});
  ASSERT_TRUE(Shows("SELF%[^]*spin_heavy"));
  Press({"/", "HEAVY", "Enter", "Enter"});
  ASSERT_TRUE(Shows("callers of spin_heavy[^]*CALLER[^]* main "));

  Press({"w"});
  ASSERT_TRUE(Shows("Saved top-.*reads it"));
  std::smatch name;
  ASSERT_TRUE(std::regex_search(screen_, name, std::regex("top-[-0-9]*.tracer")));
  const Outcome report = Tracerctl(kPlainUser, {"report", temp_.Path(name.str())});
  EXPECT_THAT(report.out, HasSubstr("spin_heavy")) << report;
  EXPECT_EQ(report.err, "");

  // Sampling ends with its page.
  Press({"Left", "Left", "Left"});
  ASSERT_TRUE(Shows("all threads"));
  EXPECT_TRUE(WaitUntil([&] { return Sessions(daemon()).size() == 1; }));
  Press({"q"});
  EXPECT_TRUE(Shows("status 0"));
}

TEST_F(HostTop, SortsPausesAndFitsAnySize) {
  const Process named({temp_.Copy(Workload("named_spin"), "zz\x1b[31m日本"), "1000000"},
                      {.user = kPlainUser});
  Open(140, 40, {"-p", busy_.pid_text() + "," + named.pid_text()});
  ASSERT_TRUE(Shows("busy.service"));
  Press({"Tab"});
  ASSERT_TRUE(Shows(R"(P.MEM.*PID USER[^]*zz\\x1b\[31m日本)"));
  Press({"<", "<"});
  ASSERT_TRUE(Shows(R"(COMMAND↑[^]*split_spin[^]*zz)"));
  Press({"r"});
  ASSERT_TRUE(Shows("COMMAND↓[^]*zz[^]*split_spin"));

  Press({"p"});
  ASSERT_TRUE(Shows("PAUSED[^]*q quit"));
  const auto await_readings = [&] {
    const int64_t rows = Sessions(daemon()).at(0)["rows"];
    EXPECT_TRUE(WaitUntil([&] { return Sessions(daemon()).at(0)["rows"] > rows + 12; }));
  };
  await_readings();
  const std::string paused = Screen();
  await_readings();
  EXPECT_EQ(Screen(), paused);

  for (const auto& [width, height] : {std::pair("5", "2"), {"30", "6"}, {"80", "24"}}) {
    ASSERT_EQ(Tmux({"resize-window", "-x", width, "-y", height}).status, 0);
    Press({"End", "PageUp"});
  }
  ASSERT_TRUE(Shows("PAUSED\n[^]*THROT% +MEM [^]*split_spin[^]*q quit\n$"));
  EXPECT_EQ(Lines(screen_).size(), 24);
  Press({"w"});
  ASSERT_TRUE(Shows("Saved top-.*reads it"));
  std::smatch name;
  ASSERT_TRUE(std::regex_search(screen_, name, std::regex("top-[-0-9]*.tracer")));
  EXPECT_THAT(Tracerctl(kPlainUser, {"report", temp_.Path(name.str())}).out,
              HasSubstr("split_spin"));
  Press({"C-c"});
  EXPECT_TRUE(WaitUntil([&] { return Sessions(daemon()).empty(); }));
}

TEST_F(HostTop, GoesDownToTheFunctionsOfAnotherHost) {
  const Authority authority;
  StartDaemon({.config = authority.AdmitAdmin()});
  const auto own = [&](const char* file) { return temp_.Copy(authority.Path(file), file); };
  Type(100, 24,
       {ProgramDirectory() + "/tracerctl", "--host", AddressOf(daemon(), "TLS"), "--tls-ca",
        own("ca.pem"), "--tls-cert", own("admin.pem"), "--tls-key", own("admin.key"), "top", "-I",
        "200ms", "-p", busy_.pid_text()});
  for (const char* page : {"127.0.0.1[^]*PID[^]*split_spin", "all threads"}) {
    ASSERT_TRUE(Shows(page));
    Press({"Enter"});
  }
  EXPECT_TRUE(Shows("SELF%[^]*spin_heavy"));
}

TEST_F(HostTop, GivesTheTerminalBackWithTheReasonForARefusal) {
  Open(200, 24, {"-a"});
  EXPECT_TRUE(Shows("needs scope host[^]*status 1"));
}

using HostUsage = DaemonTest;

TEST_F(HostUsage, AgreesWithTheCpuTimeThatAProcessMeasuresItself) {
  const CgroupTree tree;
  const Process stranger({"sleep", "1000"}, {.user = kOtherUser});
  Process spin(
      tree.In("user@65534.service/a.service",
              {"sh", "-c", R"(echo ready; read _; exec "$0" 300 /bin/sh -c 'echo done; read _')",
               Workload("named_spin")},
              kPlainUser),
      {.interactive = true});
  ASSERT_TRUE(spin.WaitForOut("ready"));
  const int64_t before_ns = ScheduledNs(spin.pid());
  const std::string file = temp_.Path("usage.tracer");
  Process usage =
      StartCtl(kPlainUser, {"run", temp_.Write("usage.toml", "sources.usage.interval = '100ms'"),
                            "--format", "json", "-o", "-", "-o", file});
  ASSERT_TRUE(usage.WaitForOut("header"));
  const int64_t started_ns = ScheduledNs(spin.pid());
  spin.Write("\n");
  ASSERT_TRUE(spin.WaitForOut("done"));
  const int64_t stopping_ns = ScheduledNs(spin.pid());
  std::map<pid_t, Json> rows;
  for (const Json& row : RowsOfType(usage.Stop().out, "process_usage")) rows[row["pid"]] = row;
  EXPECT_FALSE(rows.contains(stranger.pid()));
  EXPECT_EQ(rows[spin.pid()]["labels"]["unit"], "user@65534.service/a.service");
  EXPECT_GE(rows[spin.pid()]["cpu_ns"], stopping_ns - started_ns);
  EXPECT_LE(rows[spin.pid()]["cpu_ns"], ScheduledNs(spin.pid()) - before_ns);
  const Json unit = OnlyRowOfType(
      Tracerctl(kRoot, {"report", file, "--view", "workloads", "--format", "json"}).out,
      "workload_usage");
  EXPECT_GT(unit["cpu_ns"], 250'000'000);
}

TEST_F(HostUsage, AUnitThatStartsBetweenTwoReadingsHasAllItsTime) {
  const CgroupTree tree;
  const std::string file = temp_.Path("usage.tracer");
  Process usage =
      StartCtl(kRoot, {"run", temp_.Write("usage.toml", "sources.usage.interval = '1h'"), "-G",
                       tree.Make(""), "--format", "json", "-o", "-", "-o", file});
  ASSERT_TRUE(usage.WaitForOut("header"));
  Process spin(
      tree.In("new.service", {Workload("named_spin"), "600", "/bin/sh", "-c", "echo done; read _"}),
      {.interactive = true});
  ASSERT_TRUE(spin.WaitForOut("done"));
  usage.Stop();
  const Json unit = OnlyRowOfType(
      Tracerctl(kRoot, {"report", file, "--view", "workloads", "--format", "json"}).out,
      "workload_usage");
  EXPECT_GE(unit["cpu_ns"], 590'000'000);
}

}  // namespace
}  // namespace tracerd::rig
