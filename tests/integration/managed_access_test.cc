// How the daemon reads the memory of a process with a managed runtime: whose, when, and how long.
#include <absl/cleanup/cleanup.h>

#include <filesystem>

#include "daemon/host/proc.h"
#include "daemon/stacks/runtimes/sampled_process.h"
#include "daemon/tasks/task_table.h"
#include "lib/base/clock.h"
#include "tests/rig/sanitizers.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr char kPython[] = "/usr/bin/python3";

// The flags of each fd by which `holder` has some process's memory open.
std::vector<int> MemoryFds(pid_t holder) {
  std::vector<int> flags;
  const std::vector<std::string> fds = ListDirectory(fmt::format("/proc/{}/fd", holder)).value();
  for (const std::string& fd : fds) {
    const auto is_memory = [&] {
      const std::string link = fmt::format("/proc/{}/fd/{}", holder, fd);
      return ReadLinkAt(AT_FDCWD, link).value_or("").ends_with("/mem");
    };
    if (!is_memory()) continue;
    const std::string info = ReadFile(fmt::format("/proc/{}/fdinfo/{}", holder, fd)).value_or("");
    const size_t at = info.find("flags:");
    // The number may have been used again meanwhile.
    if (at != std::string::npos && is_memory()) {
      flags.push_back(std::stoi(info.substr(at + 6), nullptr, 8));
    }
  }
  return flags;
}

class HostManagedAccess : public DaemonTest {
 protected:
  // A Python that runs the lines that it is sent.
  std::unique_ptr<Process> StartPython(const User& user, Args launcher = {kPython}) {
    launcher.push_back(script_);
    auto python =
        std::make_unique<Process>(launcher, ProcessOptions{.user = user, .interactive = true});
    EXPECT_TRUE(python->WaitForOut("ready"));
    return python;
  }

  void StartProfile(const User& user, const std::string& pids,
                    const Args& verb = {"profile", "-F", "199"}) {
    profile_.emplace(daemon().CtlCommand(verb + Args{"--format", "json", "-p", pids}),
                     ProcessOptions{.user = user});
    ASSERT_TRUE(profile_->WaitForOut("header"));
  }

  // Has `python` run a new function, and waits until the profile has named it.
  [[nodiscard]] bool Names(Process& python, const std::string& function) {
    python.Write(fmt::format("spin('{}')\n", function));
    const bool named = profile_->WaitForOut(fmt::format(R"("function":"{}")", function));
    python.Write("pass\n");
    return named;
  }

  // The other helper has Python's file mapped.
  std::vector<pid_t> MemoryHelpers() {
    std::vector<pid_t> helpers = HelpersOf(daemon().pid());
    std::erase_if(helpers, [](pid_t helper) {
      const std::string maps = ReadFile(fmt::format("/proc/{}/maps", helper)).value_or("");
      return maps.empty() || maps.find("python") != std::string::npos;
    });
    return helpers;
  }

  const std::string script_ = temp_.Copy(SourcePath("tests/workloads/python/obey.py"), "obey.py");
  std::optional<Process> profile_;
};

TEST_F(HostManagedAccess, OneUserLearnsNothingOfAnothersInterpreter) {
  const auto theirs = StartPython(kOtherUser);
  const auto mine = StartPython(kPlainUser);
  StartProfile(kRoot, theirs->pid_text() + "," + mine->pid_text());
  ASSERT_TRUE(Names(*theirs, "their_secret"));
  ASSERT_TRUE(Names(*mine, "my_work"));
  EXPECT_EQ(MemoryHelpers().size(), 2) << "one for each user's memory";

  theirs->Write("spin('their_secret')\n");
  const Outcome refused = Ctl(kPlainUser, {"profile", "-p", theirs->pid_text()});
  EXPECT_NE(refused.status, 0);
  Process own = StartCtl(kPlainUser, {"profile", "--format", "json", "-p", mine->pid_text()});
  mine->Write("spin('my_work')\n");
  ASSERT_TRUE(own.WaitForOut(R"("function":"my_work")"));
  const Outcome seen = own.Stop();
  EXPECT_THAT(refused.out + refused.err + seen.out + seen.err, Not(HasSubstr("their_secret")));
}

TEST_F(HostManagedAccess, TheMemoryIsTakenAwayWithTheRightToIt) {
  // A child, since the session would end with its target.
  const auto python = StartPython(kPlainUser, {"sh", "-c", R"("$0" "$1"; true)", kPython});
  StartProfile(kPlainUser, python->pid_text());
  ASSERT_TRUE(Names(*python, "in_the_open"));
  const std::vector<pid_t> helpers = MemoryHelpers();
  ASSERT_EQ(helpers.size(), 1);
  python->Write("hide(); spin('in_private')\n");
  EXPECT_TRUE(WaitUntil([&] { return !TaskExists(helpers[0]); }));
  EXPECT_THAT(MemoryFds(daemon().pid()), IsEmpty());
  EXPECT_THAT(profile_->Stop().out, Not(HasSubstr("in_private")));
}

TEST_F(HostManagedAccess, TheTargetIsNeverStoppedSignalledOrWrittenTo) {
  const auto python = StartPython(kPlainUser);
  python->Write("import signal; signal.pthread_sigmask(signal.SIG_BLOCK, range(1, 32))\n");
  Process calls = StartCtl(kRoot, {"trace", "--format", "json", "-p", daemon().process().pid_text(),
                                   "-e", "syscalls:sys_enter_ptrace,syscalls:sys_enter_openat",
                                   "-e", "syscalls:sys_enter_process_vm_writev"});
  ASSERT_TRUE(calls.WaitForOut("header"));
  StartProfile(kPlainUser, python->pid_text());
  std::vector<int> flags;
  for (int i = 0; flags.empty(); ++i) {
    ASSERT_TRUE(Names(*python, fmt::format("work{}", i)));
    flags = MemoryFds(daemon().pid());
  }
  for (const int fd_flags : flags) EXPECT_EQ(fd_flags & O_ACCMODE, O_RDONLY);
  EXPECT_EQ(profile_->Stop().status, 0);
  const std::vector<Json> events = RowsOfType(calls.Stop().out, "event");
  ASSERT_THAT(events, Not(IsEmpty()));
  for (const Json& event : events) {
    // The leak checker traces its own process as that exits.
    if (DaemonIsSanitized() && event["event"] == "syscalls:sys_enter_ptrace") continue;
    ASSERT_EQ(event["event"], "syscalls:sys_enter_openat");
  }
  // A stop would have been ended by SIGCONT, which stays pending like any other.
  python->Write("print('pending:', len(signal.sigpending()), flush=True)\n");
  EXPECT_TRUE(python->WaitForOut("pending: 0"));
}

TEST_F(HostManagedAccess, AProcessInNamespacesOfItsOwnIsNamed) {
  const std::string inside = temp_.Path("inside");
  std::filesystem::create_directory(inside);
  const auto python = StartPython(
      kRoot,
      {"unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c",
       R"(mount -t tmpfs none "$0" && cp "$1" "$0/app" && exec "$0/app" "$2")", inside, kPython});
  StartProfile(kRoot, python->pid_text());
  ASSERT_TRUE(Names(*python, "contained"));
  EXPECT_THAT(profile_->Stop().out,
              testing::ContainsRegex("runtime_found.*CPython 3[^\n]* in " + inside + "/app"));
}

TEST_F(HostManagedAccess, AProcessWhoseMainThreadHasExitedIsNamed) {
  const auto python = StartPython(kPlainUser);
  StartProfile(kPlainUser, python->pid_text());
  python->Write("end_main_thread()\n");
  ASSERT_TRUE(python->WaitForOut("ready\nready"));
  ASSERT_TRUE(WaitUntil([&] { return MemoryFds(daemon().pid()).empty(); }));
  EXPECT_TRUE(Names(*python, "left_behind"));
}

TEST_F(HostManagedAccess, EventsKeepTheirNamesAfterAThreadHasComeAndGone) {
  for (const char* event : {"uprobe:libc:select", "syscalls:sys_enter_pselect6"}) {
    const auto python = StartPython(kPlainUser);
    StartProfile(kPlainUser, python->pid_text(), {"trace", "--user-stack", "-e", event});
    ASSERT_TRUE(Names(*python, "before"));
    python->Write("threading.Thread(target=print, args=('begun',), kwargs={'flush': 1}).start()\n");
    ASSERT_TRUE(python->WaitForOut("begun"));
    ASSERT_TRUE(WaitUntil([&] { return ListThreads(python->pid()).size() == 1; }));
    EXPECT_TRUE(Names(*python, "after")) << event;
  }
}

TEST_F(HostManagedAccess, AnIdleProcessIsLetGoAndAKilledHelperStartedAgain) {
  const auto python = StartPython(kPlainUser);
  StartProfile(kPlainUser, python->pid_text());
  ASSERT_TRUE(Names(*python, "before"));
  EXPECT_TRUE(WaitUntil([&] { return MemoryFds(daemon().pid()).empty(); }));
  const std::vector<pid_t> helpers = MemoryHelpers();
  ASSERT_EQ(helpers.size(), 1);
  kill(helpers[0], SIGKILL);
  EXPECT_TRUE(Names(*python, "after"));
}

TEST_F(HostManagedAccess, AReadThatBlocksCostsOnlyThatProcessItsNames) {
  const auto stuck = StartPython(kPlainUser);
  const auto other = StartPython(kPlainUser);
  StartProfile(kPlainUser, stuck->pid_text() + "," + other->pid_text());
  ASSERT_TRUE(Names(*stuck, "before"));
  const std::vector<pid_t> helpers = MemoryHelpers();
  ASSERT_EQ(helpers.size(), 1);
  kill(helpers[0], SIGSTOP);
  // The kernel's capture has only names in ASCII.
  stuck->Write("spin('unreadable_é')\n");
  ASSERT_TRUE(profile_->WaitForOut("a read of the process's memory blocked"));
  EXPECT_TRUE(Names(*other, "readable"));
  const Json totals = OnlyRowOfType(profile_->Stop().out, "summary")["totals"][0];
  EXPECT_GT(totals["unnamed_managed_stacks"], 0);
  EXPECT_GT(totals["managed_stacks"], totals["unnamed_managed_stacks"]);
}

TEST_F(HostManagedAccess, NamesComeWhileFdsAreScarce) {
  StartDaemon({.launcher = {"prlimit", "--nofile=1024", "bash", "-c",
                            R"(for _ in {1..400}; do exec {fd}</; done; exec "$0" "$@")"}});
  const auto python = StartPython(kRoot);
  StartProfile(kRoot, python->pid_text());
  EXPECT_TRUE(Names(*python, "first"));
  EXPECT_TRUE(Names(*python, "second"));
}

TEST_F(HostManagedAccess, DoctorListsTheRuntimesOrWhatStandsInTheWay) {
  EXPECT_THAT(Ctl(kPlainUser, {"doctor"}).out,
              testing::ContainsRegex("runtimes +names the functions of CPython.*HotSpot.*Node"));
  const Daemon limited({.launcher = {"setpriv", "--bounding-set", "-sys_ptrace"}});
  EXPECT_THAT(limited.Ctl(kRoot, {"doctor"}).out, HasSubstr("keep CAP_SYS_PTRACE and"));
}

TEST(SampledProcess, OpensOnlyTheProgramThatWasSampled) {
  // Guests boot without random addresses, by which a new program is told from the old.
  const std::string randomising = "/proc/sys/kernel/randomize_va_space";
  if (InGuest()) ASSERT_EQ(WriteFile(randomising, "2"), OkStatus());
  const absl::Cleanup restore = [&] {
    if (InGuest()) EXPECT_EQ(WriteFile(randomising, "0"), OkStatus());
  };
  const uint64_t before_ns = NowNs() - kSecond;
  Process shell({"sh", "-c", "echo first; read line; exec sh -c 'echo second; read line'"},
                {.user = kPlainUser, .interactive = true});
  ASSERT_TRUE(shell.WaitForOut("first"));
  const Caller owner{.uid = kPlainUser.uid, .gid = kPlainUser.uid};
  TaskTable tasks(owner, TaskTable::kCodeMappings);
  const auto space = tasks.Space(shell.pid());
  const SampledProcess process(*space, NowNs());
  ASSERT_EQ(process.OpenMemory(owner).status(), OkStatus());
  EXPECT_EQ(process.OpenMemory(owner)->owner, kPlainUser.uid);
  EXPECT_TRUE(absl::IsPermissionDenied(
      process.OpenMemory({.uid = kOtherUser.uid, .gid = kOtherUser.uid}).status()));
  // A sample from before this process was born is of another that had its pid.
  EXPECT_TRUE(absl::IsNotFound(SampledProcess(*space, before_ns).OpenMemory(owner).status()));

  shell.Write("\n");
  ASSERT_TRUE(shell.WaitForOut("second"));
  SKIP_IF(Contents(randomising) == "0\n", "addresses are not randomised");
  EXPECT_TRUE(absl::IsNotFound(process.OpenMemory(owner).status()));
}

}  // namespace
}  // namespace tracerd::rig
