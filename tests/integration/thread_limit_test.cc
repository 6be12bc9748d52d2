// A daemon that may start no more threads, as under systemd's TasksMax, refuses what needs one.
#include <sys/stat.h>

#include "tests/support/remote.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;

constexpr char kNoThread[] = "cannot start a thread";

class GuestThreadLimit : public DaemonTest {
 protected:
  GuestThreadLimit() { EXPECT_EQ(mkdir(group_.c_str(), 0755), 0); }
  ~GuestThreadLimit() override {
    Write("pids.max", "max");
    watcher_.reset();
    daemon().Stop();
    EXPECT_TRUE(WaitUntil([&] { return rmdir(group_.c_str()) == 0; }));
  }

  // The watcher keeps gRPC running, whose own threads are not under test.
  void Start(const std::string& config) {
    StartDaemon({.config = config});
    Write("cgroup.procs", std::to_string(daemon().pid()));
    watcher_.emplace(daemon().CtlCommand({"session", "attach", "standing"}));
    ASSERT_TRUE(WaitUntil([&] { return Sessions(daemon()).at(0)["subscribers"] == 1; }));
  }

  std::string Standing(std::string_view rest) const {
    return fmt::format("[[sessions]]\nname = 'standing'\ntarget.pids = [{}]\n{}\n", target_.pid(),
                       rest);
  }

  // Once the threads of earlier requests have ended, only the watcher's call is left.
  void AllowMoreThreads(int count) {
    ASSERT_TRUE(WaitUntil(
        [&] { return Threads("call") == 1 && Threads("session") == 1 && Threads("http") == 0; }));
    Write("pids.max", std::to_string(std::stoi(Contents(group_ + "/pids.current")) + count));
  }

  GatedWorkload target_{kRoot, "lseek_loop", {"1"}};

 private:
  void Write(const std::string& file, const std::string& text) const {
    EXPECT_EQ(WriteFile(group_ + "/" + file, text), OkStatus());
  }

  size_t Threads(const std::string& name) { return ThreadsNamed(daemon().pid(), name); }

  const std::string group_ = "/sys/fs/cgroup/thread-limit";
  std::optional<Process> watcher_;
};

TEST_F(GuestThreadLimit, AProfileIsRefusedForWantOfAnyOfItsThreads) {
  Start(Standing("sources.counters.events = ['task-clock']"));
  // It takes one for the call, one for the session, and one to unwind.
  for (const int spare : {0, 1, 2}) {
    AllowMoreThreads(spare);
    EXPECT_THAT(Ctl(kRoot, {"profile", "--", "true"}).err, HasSubstr(kNoThread)) << spare;
  }
  AllowMoreThreads(100);
  EXPECT_EQ(Ctl(kRoot, {"profile", "--", "true"}).status, 0);
}

TEST_F(GuestThreadLimit, PprofIsRefused) {
  Start("http.listen = '127.0.0.1:0'\n" + Standing("publish_profile = true\nsources.samples = {}"));
  const Args curl = {"curl", "-si", "--noproxy", "*",
                     "http://" + AddressOf(daemon(), "HTTP") + "/debug/pprof/profile?seconds=1"};
  AllowMoreThreads(1);
  EXPECT_THAT(RunProgram(curl).out, HasSubstr(kNoThread));
  AllowMoreThreads(100);
  EXPECT_THAT(RunProgram(curl).out, HasSubstr("200 OK"));
}

}  // namespace
}  // namespace tracerd::rig
