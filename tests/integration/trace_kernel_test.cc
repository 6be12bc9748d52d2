// What takes the whole host, or its global state: probes, function tracers, the lease, hotplug.
#include <sys/stat.h>

#include "tests/integration/tracing.h"

namespace tracerd::rig {
namespace {

using testing::Contains;
using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<Json> EventsNamed(std::vector<Json> events, std::string_view name) {
  std::erase_if(events, [&](const Json& event) { return event["event"] != name; });
  return events;
}

// Runs a shell command when it goes out of scope.
std::shared_ptr<void> Afterwards(const std::string& command) {
  return {nullptr,
          [command](void*) { EXPECT_EQ(RunProgram({"sh", "-c", command}).status, 0) << command; }};
}

using GuestTracing = TracingTest;

TEST_F(GuestTracing, AMemberOfTracerGetsTheWholeHostInTimeOrder) {
  GatedWorkload workload(kOtherUser, "ping_pong", {"200"});
  Process client =
      StartCtl(TracerMember(), JsonTrace({"-e", "sched:sched_switch,sched:sched_wakeup", "-a"}));
  ASSERT_TRUE(Armed(client));
  workload.RunToEnd();
  for (const char* cpu : {"0", "1"}) RunProgram({"taskset", "-c", cpu, "sleep", "0.001"});
  const Outcome outcome = client.Stop();
  std::set<int> cpus;
  std::set<std::string> seen;
  uint64_t reached_ns = 0;
  int stragglers = 0;
  const std::vector<Json> events = RowsOfType(outcome.out, "event");
  for (const Json& event : events) {
    cpus.insert(event["cpu"].get<int>());
    seen.insert(event["event"].get<std::string>() + " " + event["comm"].get<std::string>());
    stragglers += event["time_ns"] < reached_ns;
    reached_ns = std::max(reached_ns, event["time_ns"].get<uint64_t>());
  }
  EXPECT_EQ(cpus.size(), 2);
  EXPECT_THAT(seen, Contains("sched:sched_switch ping"));
  EXPECT_THAT(seen, Contains("sched:sched_switch pong"));
  EXPECT_THAT(EventsNamed(events, "sched:sched_wakeup"), testing::Not(IsEmpty()));
  // An emulated CPU can be stopped for any time in the middle of a record.
  EXPECT_LE(stragglers, events.size() / 50);
}

TEST_F(GuestTracing, OtherToolsStillGetTheTopLevelBuffersUsualSize) {
  EXPECT_THAT(Events(kRoot, {"-e", "sched:sched_process_exit", "--", "true"}), Not(IsEmpty()));
  EXPECT_EQ(GlobalSettings()[TracefsPath("buffer_size_kb")], "usual");
}

TEST_F(GuestTracing, ALoneEventArrivesWhileTheSessionRuns) {
  const std::string path =
      temp_.Copy("/bin/true", std::string(200, 'd') + "/" + std::string(100, 'f'));
  Process client = StartCtl(kRoot, JsonTrace({"-e", "sched:sched_process_exec", "--filter",
                                              "filename ~ \"*fff\"", "-a"}));
  ASSERT_TRUE(Armed(client));
  RunProgram({path});
  EXPECT_TRUE(client.WaitForOut("\"filename\":\"" + path + "\""));
}

TEST_F(GuestTracing, ACgroupGivesItsSubtreeOnly) {
  const auto remove = Afterwards("rmdir /sys/fs/cgroup/traced/inner /sys/fs/cgroup/traced");
  // The kernel gives new cgroups the perf_event controller only once some controller is enabled.
  Append("/sys/fs/cgroup/cgroup.subtree_control", "+pids");
  ASSERT_EQ(RunProgram({"mkdir", "-p", "/sys/fs/cgroup/traced/inner"}).status, 0);
  GatedWorkload inside(kRoot, "lseek_loop", {"20"});
  GatedWorkload outside(kRoot, "lseek_loop", {"30"});
  Process client =
      StartCtl(kRoot, JsonTrace({"-e", kLseek, "--filter", "offset >= 5", "-e",
                                 "sched:sched_process_exit", "--stack", "-G", "traced"}));
  ASSERT_TRUE(Armed(client));
  Append("/sys/fs/cgroup/traced/inner/cgroup.procs", inside.pid_text());
  outside.RunToEnd();
  inside.RunToEnd();
  const std::vector<Json> events = RowsOfType(client.Stop().out, "event");
  ASSERT_EQ(FieldValues(EventsNamed(events, kLseek), "offset"), Range(5, 20));
  EXPECT_EQ(events[0]["comm"], "lseek_loop");
  EXPECT_THAT(FunctionsOf(events.back()["stack"]), Contains("do_exit"));
}

TEST_F(GuestTracing, TakesInACpuThatComesOnline) {
  constexpr char kOnline[] = "/sys/devices/system/cpu/cpu1/online";
  const auto restore = Afterwards(fmt::format("echo 1 >{}", kOnline));
  Append(kOnline, "0");
  Process client = StartCtl(kRoot, JsonTrace({"-e", kLseek, "--filter", "fd == 100", "-a"}));
  ASSERT_TRUE(Armed(client));
  for (int round = 0; round < 2; ++round) {
    Append(kOnline, "1");
    ASSERT_EQ(RunProgram({"taskset", "-c", "1", Workload("lseek_loop"), "10"}).status, 0);
    Append(kOnline, "0");
  }
  const std::vector<Json> events = RowsOfType(client.Stop().out, "event");
  EXPECT_EQ(events.size(), 20);
  for (const Json& event : events) EXPECT_EQ(event["cpu"], 1);
}

TEST_F(GuestTracing, KprobesGiveArgumentsByNameAndReturnValues) {
  const std::string file = temp_.Write("seven", "1234567");
  struct stat about{};
  ASSERT_EQ(stat(file.c_str(), &about), 0);
  const std::vector<Json> events = Events(
      kRoot,
      {"-e",
       "kprobe:vfs_read(count,size=file->f_inode->i_size,file->f_path.dentry->d_name.name:string)",
       "--filter", "count == 4321", "-e", "kretprobe:vfs_read", "--filter", "retval == 7", "-e",
       "kprobe:finish_task_switch,kprobe:do_sys_openat2", "--", "dd", "if=" + file, "of=/dev/null",
       "bs=4321", "count=1"});
  const std::vector<Json> reads = EventsNamed(events, "kprobe:vfs_read");
  ASSERT_EQ(reads.size(), 1);
  EXPECT_EQ(reads[0]["fields"]["size"], 7);
  EXPECT_EQ(reads[0]["fields"]["name"], "seven");
  EXPECT_EQ(EventsNamed(events, "kretprobe:vfs_read").size(), 1);
  std::vector<Json> opened;
  for (const Json& event : EventsNamed(events, "kprobe:do_sys_openat2"))
    opened.push_back(event["fields"]["filename"]);
  EXPECT_THAT(opened, Contains(Json(file)));
  EXPECT_TRUE(WaitUntil([&] { return TracefsObjectsOf(daemon().pid()).empty(); }));
}

TEST_F(GuestTracing, ProbesEveryCopyOfAFunctionThatIsListedTwice) {
  // The sysfs files of many subsystems are each read by a static function of this name.
  const std::string copies = RunProgram({"grep", "-c", " [tT] type_show$", "/proc/kallsyms"}).out;
  ASSERT_GT(std::stoi(copies), 1);
  const std::vector<Json> events =
      Events(kRoot, {"-e", "kprobe:type_show(arg1)", "--", "cat", "/sys/class/net/lo/type"});
  ASSERT_EQ(events.size(), 1);
  EXPECT_THAT(events[0]["fields"]["arg1"].get<std::string>(),
              testing::MatchesRegex(kKernelAddress));
}

TEST_F(GuestTracing, ProbesAndTracesFunctionsInModules) {
  SKIP_UNLESS(KernelAtLeast(5, 11), "before Linux 5.11, modules have no BTF");
  // The guest's root is an overlay.
  const std::vector<Json> events = Events(kRoot, {"-e", "kprobe:ovl_open@overlay", "--function",
                                                  "ovl_ope?@overlay", "--", "cat", "/etc/passwd"});
  const std::vector<Json> probed = EventsNamed(events, "kprobe:ovl_open@overlay");
  ASSERT_FALSE(probed.empty());
  EXPECT_TRUE(probed[0]["fields"].contains("inode")) << probed[0];
  EXPECT_EQ(EventsNamed(events, "ftrace:function").size(), probed.size());
}

TEST_F(GuestTracing, UprobesAndUsdtGiveTheirValuesInBothScopes) {
  const std::string program = temp_.Copy(Workload("probe_targets"), "odd #name/a b");
  for (const User& user : {kPlainUser, kRoot}) {
    const Outcome outcome = Ctl(
        user,
        JsonTrace({"-e",
                   "uprobe:" + program + ":Scale(value=arg1:s64,factor=arg2:s32,name=arg3:string)",
                   "-e", "uretprobe:" + program + ":Scale(retval:s64)", "-e",
                   "usdt:" + program + ":demo:step(i=arg1,name=arg2:string)", "--", program, "5"}));
    ASSERT_EQ(outcome.status, 0) << outcome;
    const std::vector<Json> events = RowsOfType(outcome.out, "event");
    const std::vector<Json> calls = EventsNamed(events, "uprobe:" + program + ":Scale");
    const std::vector<Json> markers = EventsNamed(events, "usdt:" + program + ":demo:step");
    ASSERT_EQ(FieldValues(calls, "value"), Range(0, 5));
    ASSERT_EQ(FieldValues(markers, "i"), Range(0, 5));
    EXPECT_THAT(FieldValues(calls, "factor"), Each(-3));
    EXPECT_EQ(calls[0]["fields"]["name"], "step");
    EXPECT_EQ(markers[0]["fields"]["name"], "step");
    EXPECT_THAT(FieldValues(EventsNamed(events, "uretprobe:" + program + ":Scale"), "retval"),
                testing::ElementsAre(4, 1, -2, -5, -8));
  }
  const std::string set_uid = temp_.Copy(Workload("probe_targets"), "set-uid", 04755);
  EXPECT_THAT(Refusal(kPlainUser, {"-e", "uprobe:" + set_uid + ":Scale", "--", "true"}),
              HasSubstr("gains privileges"));
}

TEST_F(GuestTracing, TheFunctionTracerKeepsToItsTaskAndItsLists) {
  SKIP_UNLESS(KernelAtLeast(5, 13), "before Linux 5.13, the function tracer's stacks are refused");
  const std::vector<Json> events =
      Events(kRoot, {"--function", "__*64_sys_lseek,null_lsee?", "--notrace", "*sys_lseek",
                     "--stack", "--", Workload("lseek_loop"), "25"});
  ASSERT_EQ(events.size(), 25);
  for (const Json& event : events) {
    EXPECT_EQ(event["names"]["ip"], "null_lseek");
    EXPECT_EQ(event["comm"], "lseek_loop");
    EXPECT_THAT(FunctionsOf(event["stack"]), Contains(testing::AnyOf("do_syscall_64", "el0_svc")));
  }
}

TEST_F(GuestTracing, AGraphShowsNestedCallsAndRestoresTheSettings) {
  const auto restore =
      Afterwards("cd " + TracefsPath() + " && echo 0 >max_graph_depth && : >set_graph_function");
  Append(TracefsPath("max_graph_depth"), "7");
  Append(TracefsPath("set_graph_function"), "vfs_write\n");
  const auto before = GlobalSettings();
  const Process bystander({"sh", "-c", "while :; do sleep 0.2; done"});
  const std::vector<Json> events =
      Events(kRoot, {"--graph", "do_nanosleep", "--depth", "2", "--option", "nofuncgraph-irqs",
                     "--", "sleep", "0.05"});
  EXPECT_EQ(GlobalSettings(), before);
  ASSERT_GE(events.size(), 4);
  std::map<int, std::set<std::string>> entered_at_depth;
  for (const Json& event : EventsNamed(events, "ftrace:funcgraph_entry")) {
    entered_at_depth[event["fields"]["depth"].get<int>()].insert(event["names"]["func"]);
  }
  // The kernel writes an interrupt that comes just as the graph begins or ends beside its root.
  std::erase_if(entered_at_depth[0],
                [](const std::string& name) { return name.find("irq") != std::string::npos; });
  EXPECT_THAT(entered_at_depth[0], testing::ElementsAre("do_nanosleep"));
  EXPECT_THAT(entered_at_depth[1], Contains("hrtimer_start_range_ns"));
  EXPECT_THAT(FieldValues(events, "depth"), Each(testing::Le(1)));
  for (const Json& event : events) EXPECT_EQ(event["tid"], events[0]["tid"]);
  const Json& last = events.back()["fields"];
  EXPECT_GE(last["rettime"].get<int64_t>() - last["calltime"].get<int64_t>(), 40'000'000);
}

TEST_F(GuestTracing, OneGraphRunsAtATimeAndASweepUndoesACrash) {
  const std::string probes = TracefsPath("kprobe_events");
  const std::string instance = TracefsPath("instances/by-hand");
  const auto remove = Afterwards("echo -:by_hand/open >>" + probes + " && rmdir " + instance);
  Append(probes, "p:by_hand/open vfs_open\n");
  ASSERT_EQ(mkdir(instance.c_str(), 0700), 0);
  const auto before = GlobalSettings();
  const Args request = {
      "--graph", "do_nanosleep",          "--depth", "1",    "--slower-than", "20ms",
      "-e",      "kprobe:do_nanosleep()", "--",      "sleep"};
  const auto sleeping = [&](const char* seconds) {
    Args args = request;
    args.emplace_back(seconds);
    return args;
  };
  Process holder = StartCtl(TracerMember(), JsonTrace(sleeping("1000")));
  ASSERT_TRUE(Armed(holder));
  EXPECT_THAT(Refusal(kRoot, {"--graph", "vfs_read", "--", "true"}),
              HasSubstr("client pid " + holder.pid_text()));
  EXPECT_NE(GlobalSettings(), before);

  const pid_t crashed = daemon().pid();
  daemon().Crash();
  EXPECT_EQ(RunProgram({Binary("tracerd"), "--cleanup"}).status, 0);
  EXPECT_EQ(GlobalSettings(), before);
  EXPECT_THAT(TracefsObjectsOf(crashed), IsEmpty());
  daemon().Start();
  const std::vector<Json> exits =
      EventsNamed(Events(kRoot, sleeping("0.05")), "ftrace:funcgraph_exit");
  ASSERT_FALSE(exits.empty());
  EXPECT_EQ(exits.back()["names"]["func"], "do_nanosleep");
}

TEST_F(GuestTracing, TheLeaseLeavesSomebodyElsesGraphAlone) {
  const std::string top = "cd " + TracefsPath() + " && ";
  const auto restore = Afterwards(top + "echo nop >current_tracer && : >set_ftrace_filter");
  Append(TracefsPath("set_ftrace_filter"), "do_nanosleep\n");
  Append(TracefsPath("current_tracer"), "function_graph");
  const auto before = GlobalSettings();
  EXPECT_THAT(Refusal(kRoot, {"--graph", "vfs_read", "--", "true"}),
              HasSubstr("is using them in the top level"));
  EXPECT_EQ(GlobalSettings(), before);
}

TEST_F(GuestTracing, NamesAndFiltersNeverBecomeCommands) {
  const auto before = GlobalSettings();
  const Args wrong[] = {{"--function", "vfs_read:traceoff"},
                        {"--function", "vfs_read\nvfs_write"},
                        {"--function", "vfs_read", "--notrace", "a #b"},
                        {"--graph", "vfs_read@ext4:traceoff"},
                        {"-e", "kprobe:vfs_read\np:extra vfs_write"},
                        {"-e", "kprobe:vfs_read(a=arg1 #)"},
                        {"-e", "uprobe:/bin/sh\n-:x:main"},
                        {"-e", kLseek, "--filter", "fd == 1\ntraceoff"},
                        {"-e", kLseek, "--filter", "fd == 1 :traceoff"}};
  for (Args args : wrong) {
    args.insert(args.end(), {"--", "true"});
    EXPECT_THAT(Refusal(kRoot, args), testing::ContainsRegex("is not|control character|expected"))
        << args[1];
  }
  EXPECT_EQ(GlobalSettings(), before);
}

TEST_F(GuestTracing, ReadsTheTopLevelBufferWithoutConsumingIt) {
  const std::string top = "cd " + TracefsPath() + " && ";
  const auto restore = Afterwards(top + ": >set_event && : >trace");
  // What trace_event= on the kernel's command line does.
  ASSERT_EQ(
      RunProgram(
          {"sh", "-c",
           top + ": >trace && echo sched_process_exec >set_event && /bin/true && : >set_event"})
          .status,
      0);
  for (int round = 0; round < 2; ++round) {
    const std::vector<Json> events = Events(kRoot, {"--boot"});
    ASSERT_EQ(events.size(), 1);
    EXPECT_EQ(events[0]["event"], "sched:sched_process_exec");
    EXPECT_THAT(events[0]["fields"]["text"].get<std::string>(),
                testing::StartsWith("filename=/bin/true "));
  }
}

}  // namespace
}  // namespace tracerd::rig
