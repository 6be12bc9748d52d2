// tracerctl syscalls, against the real kernel.
#include <absl/strings/str_replace.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>

#include "daemon/kernel/syscalls/syscall_table.h"
#include "daemon/kernel/syscalls/waiting_thread.h"
#include "daemon/kernel/tracefs/tracepoints.h"
#include "lib/base/text.h"
#include "tests/support/cgroup_tree.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class SyscallsTest : public DaemonTest {
 protected:
  static Args Command(const Args& options, const Args& command) {
    Args args = {"syscalls", "--format", "json"};
    args.insert(args.end(), options.begin(), options.end());
    if (!command.empty()) args.emplace_back("--");
    args.insert(args.end(), command.begin(), command.end());
    return args;
  }
  std::vector<Json> Calls(const Args& options, const Args& command) {
    outcome_ = Ctl(kPlainUser, Command(options, command));
    EXPECT_EQ(OnlyRowOfType(outcome_.out, "summary")["lost"], 0) << outcome_.err;
    return RowsOfType(outcome_.out, "syscall");
  }

  const std::string shapes_ = Workload("syscall_shapes");
  Outcome outcome_;
};
using Syscalls = SyscallsTest;
using HostSyscalls = SyscallsTest;
using GuestSyscalls = SyscallsTest;

std::vector<Json> CallsNamed(std::vector<Json> calls, std::string_view name) {
  std::erase_if(calls, [&](const Json& call) { return call["name"] != name; });
  return calls;
}

bool IsInState(pid_t pid, char state) {
  const std::string status = Contents(fmt::format("/proc/{}/stat", pid));
  return status.find(fmt::format(") {} ", state)) != std::string::npos;
}

// Those of the workloads' own calls of lseek.
std::vector<int64_t> SeekOffsets(const std::vector<Json>& calls) {
  std::vector<int64_t> offsets;
  for (const Json& call : CallsNamed(calls, "lseek")) {
    if (call["args"]["fd"] == 100) offsets.push_back(call["args"]["offset"]);
  }
  return offsets;
}

TEST(SyscallTable, HasEachCallOfThisKernelWithItsNumberOfArguments) {
  const std::vector<Tracepoint> entries = MatchTracepoints("syscalls:sys_enter_*").value();
  for (const Tracepoint& tracepoint : entries) {
    const std::string name = tracepoint.event.substr(std::string_view("sys_enter_").size());
    const Syscall* call = SyscallOfTracepoint(name);
    ASSERT_NE(call, nullptr) << name;
    // Only the newest kernels give it two more arguments.
    if (name == "bpf") continue;
    // The kernel takes these two offsets in halves, and a 64-bit program leaves the second 0.
    const size_t unused = name == "preadv" || name == "pwritev" ? 1 : 0;
    const EventFormat format = LoadEventFormat(tracepoint).value();
    EXPECT_EQ(call->arguments.size() + unused,
              std::ranges::count(format.fields, 8, &EventField::size))
        << name;
  }
}

TEST(HostThreadMemory, BringsInNoPageOfAFile) {
  const Fd file(memfd_create("page", MFD_CLOEXEC));
  ASSERT_EQ(WriteAll(file.get(), "text"), OkStatus());
  void* const page = mmap(nullptr, 4, PROT_READ, MAP_PRIVATE, file.get(), 0);
  ASSERT_NE(page, MAP_FAILED);
  const ThreadMemory memory = ThreadMemory::Open({.scope = Scope::kHost}, getpid()).value();
  EXPECT_EQ(memory.Read(reinterpret_cast<uintptr_t>(page), 4), "");
  ASSERT_EQ(madvise(page, 4, MADV_POPULATE_READ), 0);
  EXPECT_EQ(memory.Read(reinterpret_cast<uintptr_t>(page), 4), "text");
  munmap(page, 4);
}

TEST_F(Syscalls, PathsAndArgumentsAreReadEvenFromPagesThatWereAbsent) {
  const std::string script = temp_.Write("script", "#!/bin/true\n", 0755);
  const std::vector<Json> calls =
      Calls({"-e", "%file,%process", "--stack"}, {shapes_, "absent", script});
  const std::vector<Json> execs = CallsNamed(calls, "execve");
  ASSERT_EQ(execs.size(), 2) << outcome_;
  EXPECT_EQ(execs[0]["args"]["argv"], Json({shapes_, "absent", script}));
  EXPECT_EQ(execs[1]["args"]["path"], script);
  EXPECT_EQ(execs[1]["args"]["argv"], Json({script, "cold"}));
  EXPECT_EQ(calls.back()["name"], "exit_group");
  EXPECT_EQ(calls.back()["result"], nullptr);

  const Json open = *std::prev(std::ranges::find(calls, execs[1]));
  EXPECT_EQ(open["args"], Json({{"dirfd", "AT_FDCWD"}, {"path", script}, {"flags", "O_RDONLY"}}));
  EXPECT_EQ(open["files"]["result"], script);
  EXPECT_GT(open["duration_ns"], 0);
  EXPECT_EQ(open["stack_end"], "complete");
  EXPECT_THAT(open["stack"].dump(), HasSubstr(R"("function":"main")"));
}

TEST_F(HostSyscalls, StacksHavePythonsFramesInBothVerbs) {
  const std::string script = temp_.Write(
      "load.py",
      "import os, sys\ndef load(): os.access('/from/python', 0)\nprint('ready', flush=True)\n"
      "input()\nload()\ninput()\n");
  for (const Args& verb : {Args{"syscalls", "-e", "%file", "--stack"},
                           {"trace", "-e", "syscalls:sys_enter_*access*", "--user-stack"}}) {
    Process target({"/usr/bin/python3", script}, {.user = kPlainUser, .interactive = true});
    ASSERT_TRUE(target.WaitForOut("ready"));
    Process client = StartCtl(kPlainUser, verb + Args{"--format", "json", "-p", target.pid_text()});
    ASSERT_TRUE(client.WaitForOut("header"));
    target.Write("\n");
    ASSERT_TRUE(client.WaitForOut("/from/python"));
    EXPECT_THAT(client.Stop().out, HasSubstr(R"("function":"load")"));
  }
}

TEST_F(Syscalls, NothingIsSeenAcrossASetUidExec) {
  const std::string privileged = temp_.Copy(Workload("lseek_loop"), "privileged", 04755);
  const std::vector<Json> calls =
      Calls({}, {"sh", "-c", R"("$0" 5; "$1" 2)", privileged, Workload("lseek_loop")});
  EXPECT_THAT(SeekOffsets(calls), ElementsAre(0, 1));
  EXPECT_EQ(OnlyRowOfType(outcome_.out, "note")["code"], "detached_at_exec");
  const auto exec = std::ranges::find_if(
      calls, [&](const Json& call) { return call["args"].value("path", Json()) == privileged; });
  ASSERT_NE(exec, calls.end()) << outcome_;
  EXPECT_EQ((*exec)["result"], nullptr);
  EXPECT_TRUE(std::none_of(exec + 1, calls.end(),
                           [&](const Json& call) { return call["pid"] == (*exec)["pid"]; }));
  // On arm64, glibc's mask of all signals is left in an argument that vfork does not use.
  EXPECT_THAT(absl::StrReplaceAll(outcome_.out, {{"0xfffffffe7fffffff", ""}}),
              Not(ContainsRegex(kKernelAddress)));
}

TEST_F(HostSyscalls, NoCallIsSeenWhileItsProcessIsNotDumpable) {
  // The daemon's own check may end the session at that moment.
  const std::vector<int64_t> offsets = SeekOffsets(Calls({"-e", "lseek"}, {shapes_, "hidden"}));
  EXPECT_THAT(offsets, Contains(1));
  EXPECT_THAT(offsets, Not(Contains(2)));
}

#if defined(__x86_64__)
TEST_F(HostSyscalls, CallsOf32BitsHaveTheirOwnNamesAndArguments) {
  const std::vector<Json> calls =
      Calls({"-e", "getppid,lseek,%net", "-e", "openat"}, {shapes_, "i386"});
  ASSERT_GE(calls.size(), 4) << outcome_;
  const std::span last = std::span(calls).last(4);
  EXPECT_EQ(last[0]["name"], "getppid");
  EXPECT_EQ(last[1]["args"]["path"], "/missing32");
  EXPECT_EQ(last[1]["errno"], "ENOENT");
  EXPECT_EQ(last[2]["name"], "_llseek");
  EXPECT_EQ(last[2]["args"]["offset"], (int64_t{1} << 32) + 2);
  EXPECT_EQ(last[2]["files"]["fd"], "/dev/null");
  EXPECT_EQ(last[3]["args"],
            Json({{"domain", "AF_UNIX"}, {"type", "SOCK_DGRAM"}, {"protocol", "0"}}));
}
#endif

TEST_F(HostSyscalls, FiltersLeaveOutTheRestBeforeTheBuffer) {
  const std::vector<Json> failed = Calls({"--failed", "-e", "lseek"}, {shapes_, "mixed"});
  ASSERT_EQ(failed.size(), 1) << outcome_;
  EXPECT_EQ(failed[0]["result"], -1);
  EXPECT_EQ(failed[0]["errno"], "EBADF");

  const std::vector<Json> slow = Calls({"--slower-than", "190ms"}, {shapes_, "mixed"});
  EXPECT_EQ(CallsNamed(slow, "clock_nanosleep").size(), 1) << outcome_;
  for (const Json& call : slow) {
    if (!call["duration_ns"].is_null()) EXPECT_GE(call["duration_ns"], 190'000'000) << call;
  }

  const Args flood = {Workload("lseek_loop"), "300000"};
  EXPECT_THAT(SeekOffsets(Calls({"--failed", "--buffer-size", "4K"}, flood)), IsEmpty());
  EXPECT_THAT(SeekOffsets(Calls({"-e", "trace=!read,lseek", "--buffer-size", "32K"}, flood)),
              IsEmpty());
}

TEST_F(HostSyscalls, DeliveredAndLostAddUpToWhatWasProduced) {
  constexpr int kCalls = 20000;
  GatedWorkload target(kPlainUser, "lseek_loop", {std::to_string(kCalls)});
  Process client = StartCtl(
      kPlainUser, Command({"-e", "lseek", "--buffer-size", "4K", "-p", target.pid_text()}, {}));
  ASSERT_TRUE(client.WaitForOut("header"));
  daemon().process().Signal(SIGSTOP);
  ASSERT_TRUE(WaitUntil([&] { return IsInState(daemon().pid(), 'T'); }));
  target.CloseInput();
  EXPECT_EQ(target.Wait().status, 0);
  daemon().process().Signal(SIGCONT);
  const Outcome outcome = client.Wait();
  const std::vector<int64_t> offsets = SeekOffsets(RowsOfType(outcome.out, "syscall"));
  const int lost = OnlyRowOfType(outcome.out, "summary")["lost"];
  EXPECT_GT(lost, 0);
  EXPECT_EQ(offsets.size() + lost, kCalls);
  EXPECT_TRUE(std::ranges::is_sorted(offsets));
}

TEST_F(HostSyscalls, ABlockedCallIsShownWhetherItBeganBeforeTheSessionOrInIt) {
  const std::string fifo = temp_.Path("fifo");
  ASSERT_EQ(mkfifo(fifo.c_str(), 0644), 0);
  GatedWorkload target(kPlainUser, "syscall_shapes", {"absent", fifo});
  // It has printed that it is ready, but may not be waiting yet.
  ASSERT_TRUE(WaitUntil([&] { return IsInState(target.pid(), 'S'); }));
  Process client =
      StartCtl(kPlainUser, Command({"-e", "read,openat", "-p", target.pid_text()}, {}));
  ASSERT_TRUE(client.WaitForOut("blocked_syscall"));
  target.CloseInput();
  ASSERT_TRUE(client.WaitForOut(fifo));
  const Outcome outcome = client.Stop();

  const std::vector<Json> blocked = RowsOfType(outcome.out, "blocked_syscall");
  ASSERT_EQ(blocked.size(), 2) << outcome;
  EXPECT_EQ(blocked[0]["name"], "read");
  EXPECT_THAT(blocked[0]["files"]["fd"], HasSubstr("pipe:["));
  EXPECT_EQ(blocked[1]["args"]["path"], fifo);
  const std::vector<Json> calls = RowsOfType(outcome.out, "syscall");
  ASSERT_EQ(calls.size(), 2) << outcome;
  EXPECT_EQ(calls[0]["result"], 0);
  EXPECT_EQ(calls[0]["duration_ns"], nullptr);
  EXPECT_EQ(calls[0]["files"], blocked[0]["files"]);
  EXPECT_EQ(calls[1]["state"], "unfinished");
  EXPECT_GE(calls[1]["duration_ns"], blocked[1]["duration_ns"]);
}

TEST_F(HostSyscalls, ACallThatWasBlockedAtTheStartIsShownForACgroupToo) {
  const CgroupTree tree;
  Process target(tree.In("stuck.service", {"sh", "-c", "echo ready; read _"}),
                 {.interactive = true});
  ASSERT_TRUE(target.WaitForOut("ready"));
  ASSERT_TRUE(WaitUntil([&] { return IsInState(target.pid(), 'S'); }));
  Process client = StartCtl(kRoot, Command({"-e", "read", "-G", tree.Make("stuck.service")}, {}));
  EXPECT_TRUE(client.WaitForOut("blocked_syscall"));
}

TEST_F(HostSyscalls, AFilterStillShowsWhatACallWasGivenAndThenOverwrote) {
  const std::vector<Json> calls =
      Calls({"-e", "pselect6,select", "--slower-than", "10ms"},
            {"/usr/bin/python3", "-c",
             "import os, select; os.dup2(os.pipe()[0], 50); select.select([50], [], [], 0.05)"});
  ASSERT_EQ(calls.size(), 1) << outcome_;
  EXPECT_EQ(calls[0]["args"]["readfds"], "[50]");
  EXPECT_THAT(calls[0]["args"]["timeout"], ContainsRegex("tv_.sec=[45]"));
}

TEST_F(HostSyscalls, OptionsLocksTimesAndMessagesAreDecoded) {
  Calls({"-s", "8", "-e", "trace=network,desc,file,uname"}, {"/usr/bin/python3", "-c", R"(
import ctypes, fcntl, os, socket, struct, sys
one, other = socket.socketpair(type=socket.SOCK_DGRAM)
one.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("qq", 0, 500000))
one.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 7))
one.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE)
data = ctypes.create_string_buffer(b"query")
vector = (ctypes.c_size_t * 2)(ctypes.addressof(data), 5)
ctypes.CDLL(None).sendmmsg(one.fileno(), (ctypes.c_size_t * 8)(0, 0, ctypes.addressof(vector), 1), 1, 0)
one.sendmsg([b"", b"second"])
os.writev(one.fileno(), [b"", b"later"])
with open(sys.argv[1], "w") as file:
    fcntl.lockf(file, fcntl.LOCK_EX, 3, 2)
os.utime(sys.argv[1], ns=(1000000002, 3000000004))
os.statvfs("/proc")
os.uname())",
                                                             temp_.Path("locked")});
  for (const char* text :
       {R"("optval":"{tv_sec=0, tv_usec=500000}")", R"("optval":"{l_onoff=1, l_linger=7}")",
        R"("optval":"[2]")",
        R"([{msg_hdr={msg_name=NULL, msg_namelen=0, msg_iov=[{iov_base=\"query\")",
        R"(msg_iov=[{iov_base=\"second\")",
        R"([{iov_base=\"\", iov_len=0}, {iov_base=\"later\", iov_len=5}])",
        "{l_type=F_WRLCK, l_whence=SEEK_SET, l_start=2, l_len=3}",
        "[{tv_sec=1, tv_nsec=2}, {tv_sec=3, tv_nsec=4}]",
        "{f_type=0x9fa0, f_bsize=", R"({sysname=\"Linux\", nodename=)"}) {
    EXPECT_NE(outcome_.out.find(text), std::string::npos) << text;
  }
}

TEST_F(HostSyscalls, TheKernelsSummaryCountsCallsErrorsAndTime) {
  Calls({"-c", "-e", "lseek,*sleep"}, {shapes_, "mixed"});
  const std::vector<Json> counts = RowsOfType(outcome_.out, "syscall_count");
  ASSERT_EQ(counts.size(), 2) << outcome_;
  EXPECT_EQ(CallsNamed(counts, "lseek").at(0)["calls"], 2);
  EXPECT_EQ(CallsNamed(counts, "lseek").at(0)["errors"], 1);
  EXPECT_GE(CallsNamed(counts, "clock_nanosleep").at(0)["total_ns"], 200'000'000);
}

TEST_F(HostSyscalls, ARecordingGivesTheSameLinesAndTheirSummary) {
  const std::string file = temp_.Path("calls.tracer"), text = temp_.Path("calls.txt");
  const Outcome live = Ctl(
      kPlainUser, {"syscalls", "-f", "-T", "-y", "-o", file, "-o", text, "--", shapes_, "mixed"});
  ASSERT_EQ(live.status, 0) << live;
  EXPECT_THAT(Contents(text),
              ContainsRegex(R"( lseek\(100</dev/null>, 2, SEEK_SET\) = 0 <[0-9]+\.[0-9]{6}>)"));
  EXPECT_EQ(Tracerctl(kPlainUser, {"report", file}).out, Contents(text));
  EXPECT_THAT(Tracerctl(kPlainUser, {"report", file, "--view", "summary", "--format", "csv"}).out,
              HasSubstr(",lseek,2,1,"));
}

TEST_F(HostSyscalls, HostilePathsAndArgumentsStayText) {
  const std::string name =
      "=1+1,\"\n\x1b[2J>\xff"
      "1";
  temp_.Write(name, "");
  const std::string file = temp_.Path("calls.tracer");
  ASSERT_EQ(Ctl(kPlainUser, {"syscalls", "-e", "openat,execve", "-o", file, "--", "env", "-C",
                             temp_.path(), "cat", name})
                .status,
            0);
  const auto report = [&](const char* format) {
    return Tracerctl(kPlainUser, {"report", file, "--format", format}).out;
  };
  EXPECT_THAT(
      report("text"),
      HasSubstr(fmt::format(R"("=1+1,\"\n\33[2J>\3771", O_RDONLY) = 3<{}/=1+1,\"\n\33[2J\76\3771>)",
                            temp_.path())));
  EXPECT_THAT(report("text"), HasSubstr(R"(["cat", "=1+1,\"\n\33[2J>\3771"])"));
  EXPECT_EQ(RowsOfType(report("json"), "syscall").back()["args"]["path"],
            "=1+1,\"\n\x1b[2J>\uEFFF"
            "1");
  EXPECT_THAT(report("csv"), HasSubstr(",openat,\"'=1+1,\"\""));
  for (const char* format : {"text", "json", "csv"}) {
    EXPECT_EQ(report(format).find_first_of("\x1b\xff"), std::string::npos) << format;
  }
}

TEST_F(HostSyscalls, APausedSessionSeesNothingAndAThreadTargetOnlyItsThread) {
  GatedWorkload target(kPlainUser, "syscall_shapes", {"threads", "3"});
  const std::vector<std::string> threads =
      ListDirectory(fmt::format("/proc/{}/task", target.pid())).value();
  const std::string tid = threads[threads[0] == target.pid_text() ? 1 : 0];
  ASSERT_EQ(Ctl(kPlainUser, {"syscalls", "-p", target.pid_text(), "--detach", "paused"}).status, 0);
  ASSERT_EQ(Ctl(kPlainUser, {"session", "pause", "paused"}).status, 0);
  Process paused = StartCtl(kPlainUser, {"session", "attach", "paused", "--format", "json"});
  Process client = StartCtl(kPlainUser, Command({"-e", "lseek", "-t", tid}, {}));
  ASSERT_TRUE(client.WaitForOut("header") && paused.WaitForOut("header"));
  target.CloseInput();
  EXPECT_EQ(OnlyRowOfType(client.Wait().out, "syscall")["tid"].dump(), tid);
  EXPECT_THAT(SeekOffsets(RowsOfType(paused.Wait().out, "syscall")), IsEmpty());
}

TEST_F(HostSyscalls, APublishedSummaryFeedsTheMetrics) {
  GatedWorkload target(kRoot, "lseek_loop", {"1000000000", "1000"});
  StartDaemon({.config = fmt::format("[[sessions]]\nname = 'calls'\npublish = true\n"
                                     "target.pids = {}\nsources.syscalls.summary = true\n",
                                     target.pid())});
  target.CloseInput();
  EXPECT_TRUE(WaitUntil([&] {
    return Ctl(kRoot, {"metrics"})
               .out.find(R"(tracerd_syscalls_total{session="calls",syscall="lseek"})") !=
           std::string::npos;
  }));
}

TEST_F(HostSyscalls, WrongOptionsAreRefusedWithTheCure) {
  for (const auto& [options, cure] :
       std::vector<std::pair<Args, std::string>>{{{"-e", "opnat"}, "openat"},
                                                 {{"-e", "%files"}, "%file,"},
                                                 {{"-e", "inject=read:error=EIO"}, "only trace="},
                                                 {{"-e", "read", "-e", "!read"}, "left out"},
                                                 {{"-c", "--stack"}, "no stacks"},
                                                 {{"-I", "1s"}, "goes with -c"}}) {
    const Outcome outcome = Ctl(kPlainUser, Command(options, {"true"}));
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(cure));
  }
}

TEST_F(GuestSyscalls, ACgroupAndTheWholeHostAreTargets) {
  const std::string cgroup = "/sys/fs/cgroup/syscalls_test";
  ASSERT_TRUE(std::filesystem::create_directory(cgroup));
  // The first three calls are made outside the cgroup, and the next two inside.
  const Args command = {"sh", "-c", R"("$0" 3; echo $$ > "$1"/cgroup.procs; "$0" 2)",
                        Workload("lseek_loop"), cgroup};
  const auto offsets = [&](const Args& options) {
    return SeekOffsets(RowsOfType(Ctl(kRoot, Command(options, command)).out, "syscall"));
  };
  EXPECT_THAT(offsets({"-e", "lseek", "-G", "/syscalls_test"}), ElementsAre(0, 1));
  EXPECT_THAT(offsets({"-e", "lseek", "-a"}), ElementsAre(0, 1, 2, 0, 1));
  std::filesystem::remove(cgroup);
}

}  // namespace
}  // namespace tracerd::rig
