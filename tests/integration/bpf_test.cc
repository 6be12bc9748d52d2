#include <csignal>

#include "lib/base/text.h"
#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::UnorderedElementsAreArray;

const Args kSixKinds = {"raw_tracepoint", "tracepoint", "kprobe",
                        "kretprobe",      "uprobe",     "uretprobe"};

// The workload bpf_holder, once it has attached.
class Holder {
 public:
  explicit Holder(Args steps)
      : process_((steps.insert(steps.begin(), Workload("bpf_holder")), steps),
                 {.interactive = true}) {
    EXPECT_TRUE(process_.WaitForOut("ready"));
  }
  // The id of the program that a step attached.
  int Program(std::string_view step) const {
    const std::string out = process_.out();
    for (const std::string_view line : Lines(out)) {
      if (Words(line)[0] == step) return *ParseInteger<int>(Words(line)[1]);
    }
    return -1;
  }
  Process* operator->() { return &process_; }

 private:
  Process process_;
};

std::vector<Json> Where(std::vector<Json> rows, const char* key, const Json& value) {
  std::erase_if(rows, [&](const Json& row) { return row.value(key, Json()) != value; });
  return rows;
}

Json TheRowOf(const std::vector<Json>& rows, int program) {
  const std::vector<Json> found = Where(rows, "prog_id", program);
  EXPECT_EQ(found.size(), 1) << "program " << program << " in " << Json(rows).dump(1);
  return found.empty() ? Json::object() : found.front();
}

// Without the programs of earlier tests, which the kernel may still be freeing.
Json Since(int program, std::vector<Json> rows) {
  std::erase_if(rows, [&](const Json& row) { return row["prog_id"] < program; });
  return rows;
}

std::string AddressOf(std::string_view symbol) {
  const Outcome line = RunProgram({"grep", "-m1", "-w", std::string(symbol), "/proc/kallsyms"});
  return "0x" + line.out.substr(0, 16);
}

class GuestBpf : public DaemonTest {
 protected:
  ~GuestBpf() override { unlink(pin_.c_str()); }

  std::vector<Json> List(const User& user = kRoot, const char* method = "iterator") {
    const Outcome outcome = Ctl(user, {"bpf", "--format", "json", "--method", method});
    EXPECT_EQ(outcome.status, 0) << outcome;
    return RowsOfType(outcome.out, "attachment");
  }
  // Returns the program of a link whose owner has gone.
  int PinLink(const std::string& step) {
    Holder owner({step, "pin=" + pin_});
    owner->CloseInput();
    owner->Wait();
    return owner.Program(step);
  }

  const std::string pin_ = "/sys/fs/bpf/tracerd-test";
};

TEST_F(GuestBpf, ListsAllThatBpftoolDoesAndWhatItMisses) {
  SKIP_WITHOUT_PROGRAM("bpftool");
  const int pinned = PinLink("tracepoint:closed");
  const std::string by_address = "kprobe=" + AddressOf("vfs_truncate");
  Args steps = kSixKinds;
  steps.insert(steps.end(), {by_address, "uprobe:link", "fentry", "unattached", "fork=1"});
  Holder holder(steps);

  const Outcome plain = RunProgram({"bpftool", "perf"});
  EXPECT_EQ(Lines(plain.out).size(), 16);
  const std::string recording = temp_.Path("list.tracer");
  ASSERT_EQ(
      Ctl(kRoot, {"bpf", "--method", "iterator", "--format", "bpftool", "-o", recording, "-o",
                  temp_.Path("list"), "-o", temp_.Path("list.txt"), "-o", temp_.Path("list.json")})
          .status,
      0);
  EXPECT_EQ(Contents(temp_.Path("list")), plain.out);
  EXPECT_EQ(Tracerctl(kRoot, {"report", recording, "--format", "bpftool-json"}).out,
            RunProgram({"bpftool", "-j", "perf"}).out);

  const std::vector<Json> rows = RowsOfType(Contents(temp_.Path("list.json")), "attachment");
  EXPECT_EQ(Since(pinned, List(kRoot, "proc")), Since(pinned, rows));
  for (const std::string& kind : kSixKinds) {
    Json row = TheRowOf(rows, holder.Program(kind));
    EXPECT_EQ(row["kind"], kind);
    EXPECT_EQ(row["pid"], holder->pid());
    EXPECT_EQ(row["holders"].size(), 2);
    EXPECT_EQ(row["comm"], "bpf_holder");
    EXPECT_EQ(row["cgroup"], "/");
  }
  EXPECT_EQ(TheRowOf(rows, holder.Program("uretprobe"))["function"], "probed_function");
  // The kernel moves a probe past a function's endbr64.
  EXPECT_THAT(TheRowOf(rows, holder.Program(by_address))["target"].dump(),
              ContainsRegex("^.vfs_truncate(.0x4)?.$"));
  EXPECT_EQ(TheRowOf(rows, holder.Program("uprobe:link"))["via"], "link");
  EXPECT_EQ(TheRowOf(rows, holder.Program("unattached"))["kind"], "unattached");

  Json fentry = TheRowOf(rows, holder.Program("fentry"));
  const Json program = Json::parse(
      RunProgram({"bpftool", "-j", "prog", "show", "id", fentry["prog_id"].dump()}).out);
  for (const std::string key : {"name", "type", "tag", "uid"}) {
    EXPECT_EQ(fentry["prog_" + key], program[key]);
  }
  EXPECT_NEAR(fentry["prog_loaded_ns"].get<double>() / 1e9, program["loaded_at"].get<double>(), 2);

  const std::string text = Contents(temp_.Path("list.txt"));
  EXPECT_THAT(text, ContainsRegex("held +fentry +ksys_sync +" + holder->pid_text()));
  EXPECT_THAT(
      text, ContainsRegex(fmt::format("{} +held [^\n]* - +- +- [^\n]*pinned at {}", pinned, pin_)));
  EXPECT_THAT(text, HasSubstr("(no attachment found)"));
}

TEST_F(GuestBpf, OneProgramAttachedInManyWaysIsListedOnceForEach) {
  Holder holder({"kprobe=ksys_sync", "same", "kprobe:closed=vfs_truncate", "kprobe:link=vfs_rmdir",
                 "kprobe:closed=vfs_mkdir", "pin=" + pin_});
  const int program = holder.Program("kprobe=ksys_sync");
  std::vector<std::string> listed;
  for (Json& row : Where(List(), "prog_id", program)) {
    EXPECT_EQ(row["target"].is_null(), row["unavailable"] == Json{"target"}) << row;
    listed.push_back(row["via"].get<std::string>() + " " + row["target"].dump());
  }
  // Before 6.6 the kernel says what a perf link is for only through the event's own fd.
  const bool tells = KernelAtLeast(6, 6);
  const Args expected = {R"(ioctl "ksys_sync")", R"(link "vfs_rmdir")",
                         tells ? R"(link "vfs_truncate")" : "link null",
                         tells ? R"(link "vfs_mkdir")" : "link null"};
  EXPECT_THAT(listed, UnorderedElementsAreArray(expected));

  holder->CloseInput();
  holder->Wait();
  ASSERT_TRUE(WaitUntil([&] { return Where(List(), "prog_id", program).size() == 1; }));
  Json left = TheRowOf(List(), program);
  EXPECT_TRUE(left["pid"].is_null());
  EXPECT_EQ(left["pins"], Json{pin_});
}

TEST_F(GuestBpf, OtherKindsOfAttachmentAreNamed) {
  const std::string cgroup = "/sys/fs/cgroup/bpf-test";
  ASSERT_EQ(mkdir(cgroup.c_str(), 0755), 0);
  Args steps = {"fexit", "lsm",          "cgroup=" + cgroup, "cgroup:link=" + cgroup,
                "xdp",   "sampling:link"};
  const bool has_multi = KernelAtLeast(6, 8);
  // Debian's 6.12 for arm64 has no fprobes.
  const bool has_kprobe_multi =
      has_multi && RunProgram({"grep", "-qw", "register_fprobe", "/proc/kallsyms"}).status == 0;
  if (has_kprobe_multi) steps.emplace_back("kprobe_multi");
  if (has_multi) steps.emplace_back("uprobe_multi");
  Holder holder(steps);
  const std::vector<Json> rows = List();
  const int first = holder.Program("fexit");
  EXPECT_EQ(Since(first, List(kRoot, "proc")), Since(first, rows));
  const auto summary = [&](const std::string& step) {
    Json row = TheRowOf(rows, holder.Program(step));
    return Json{row["kind"], row["target"], row["via"]};
  };
  EXPECT_EQ(summary("fexit"), (Json{"fexit", "ksys_sync", "link"}));
  EXPECT_EQ(summary("lsm"), (Json{"lsm", "bpf_lsm_syslog", "link"}));
  EXPECT_EQ(summary("cgroup=" + cgroup), (Json{"cgroup", "/bpf-test", "prog_attach"}));
  EXPECT_EQ(summary("cgroup:link=" + cgroup), (Json{"cgroup", "/bpf-test", "link"}));
  EXPECT_EQ(summary("xdp"), (Json{"xdp", "lo", "link"}));
  EXPECT_EQ(TheRowOf(rows, holder.Program("sampling:link"))["holders"].size(), 2);
  if (has_kprobe_multi) {
    EXPECT_THAT(TheRowOf(rows, holder.Program("kprobe_multi"))["functions"].dump(),
                AllOf(HasSubstr("ksys_sync"), HasSubstr("vfs_truncate")));
  }
  if (has_multi) {
    EXPECT_EQ(TheRowOf(rows, holder.Program("uprobe_multi"))["functions"], Json{"probed_function"});
  }
  rmdir(cgroup.c_str());
}

TEST_F(GuestBpf, ScopeOwnSeesOnlyItsOwnAndNoKernelAddress) {
  const int pinned = PinLink("raw_tracepoint");
  Holder roots({"uprobe", "unattached"});
  TheRowOf(List(TracerMember()), pinned);
  const std::string by_address = "kprobe=" + AddressOf("ksys_sync");
  Holder users({"uprobe:link", by_address, "uid=65534"});
  EXPECT_THAT(List(kOtherUser), IsEmpty());
  for (const char* method : {"iterator", "proc"}) {
    const std::vector<Json> rows = List(kPlainUser, method);
    ASSERT_EQ(rows.size(), 2);
    EXPECT_EQ(TheRowOf(rows, users.Program("uprobe:link"))["function"], "probed_function");
    EXPECT_EQ(TheRowOf(rows, users.Program(by_address))["unavailable"],
              (Json{"address", "target"}));
    EXPECT_THAT(Json(rows).dump(), Not(testing::ContainsRegex(kKernelAddress)));
  }
  EXPECT_THAT(Ctl(kPlainUser, {"bpf", "--format", "bpftool"}).out, HasSubstr("kprobe  addr 0\n"));
  EXPECT_THAT(Ctl(kPlainUser, {"bpf", "--stats"}).err, HasSubstr("needs scope host"));
  EXPECT_EQ(
      RowsOfType(Ctl(kRoot, {"bpf", "--format", "json", "-p", roots->pid_text()}).out, "attachment")
          .size(),
      2);
}

// So many fds are also too many for the faster of the two iterators.
TEST_F(GuestBpf, AProcessWhoseFirstThreadHasExitedStillHoldsItsManyFds) {
  Holder holder({"uprobe", "dup=1500", "orphan"});
  const std::string status = fmt::format("/proc/{}/status", holder->pid());
  ASSERT_TRUE(WaitUntil([&] { return Contents(status).find("zombie") != std::string::npos; }));
  for (const char* method : {"iterator", "proc"}) {
    Json row = TheRowOf(List(kRoot, method), holder.Program("uprobe"));
    EXPECT_EQ(row["pid"], holder->pid());
    EXPECT_EQ(row["holders"].size(), 1501);
  }
}

TEST_F(GuestBpf, ListingStaysRightWhileProcessesAndFdsComeAndGo) {
  Holder steady({"raw_tracepoint", "kprobe", "tracepoint:link"});
  const std::vector<Json> expected = Where(List(), "pid", steady->pid());
  ASSERT_EQ(expected.size(), 3);
  Holder churn({"churn", "churn"});
  for (int round = 0; round < 4; ++round) {
    const std::vector<Json> rows = List(kRoot, round % 2 ? "iterator" : "proc");
    EXPECT_EQ(Json(Where(rows, "pid", steady->pid())), Json(expected));
    std::set<int> programs;
    for (const Json& row : rows)
      EXPECT_TRUE(programs.insert(row["prog_id"].get<int>()).second) << row;
  }
}

TEST_F(GuestBpf, TheProgramsThatNameKernelAddressesAreNotListed) {
  SKIP_WITHOUT_PROGRAM("bpftool");
  ASSERT_EQ(Ctl(kRoot, {"profile", "-a", "-F", "20", "--detach", "naming"}).status, 0);
  ASSERT_TRUE(WaitUntil(
      [] { return OutputOf({"bpftool", "prog"}).find("tracerd_symbol") != std::string::npos; }));
  const Outcome listed = Ctl(kRoot, {"bpf"});
  EXPECT_EQ(listed.status, 0) << listed;
  for (const char* program : {"tracerd_symbol", "tracerd_bounds"}) {
    EXPECT_THAT(listed.out, testing::Not(HasSubstr(program)));
  }
}

TEST_F(GuestBpf, WatchStreamsAttachesAndDetaches) {
  Process watch = StartCtl(kRoot, {"bpf", "--watch", "-I", "50ms", "--format", "json"});
  ASSERT_TRUE(watch.WaitForOut(R"("type":"header")"));
  Holder holder({"raw_tracepoint", "kprobe"});
  const auto wait_for = [&](std::string_view change, std::string_view kind) {
    return watch.WaitForOut(fmt::format(R"("change":"{}","kind":"{}","prog_id":{},)", change, kind,
                                        holder.Program(kind)));
  };
  ASSERT_TRUE(wait_for("attach", "raw_tracepoint") && wait_for("attach", "kprobe"));
  holder->CloseInput();
  ASSERT_TRUE(wait_for("detach", "raw_tracepoint") && wait_for("detach", "kprobe"));
  const std::vector<Json> rows = RowsOfType(watch.Stop().out, "attachment");
  for (const char* kind : {"raw_tracepoint", "kprobe"}) {
    std::vector<std::string> changes;
    for (Json& row : Where(rows, "prog_id", holder.Program(kind))) changes.push_back(row["change"]);
    EXPECT_THAT(changes, ElementsAre("attach", "detach"));
  }
}

TEST_F(GuestBpf, RunsAreCountedOnlyWhileAskedFor) {
  SKIP_WITHOUT_PROGRAM("bpftool");
  Holder holder({"uprobe"});
  const std::string recording = temp_.Path("stats.tracer");
  Process stats = StartCtl(kRoot, {"bpf", "--stats", "--duration", "10m", "--format", "json", "-o",
                                   "-", "-o", recording});
  ASSERT_TRUE(stats.WaitForOut(R"("type":"header")"));
  holder->Write("x");
  ASSERT_TRUE(holder->WaitForOut("called"));
  // The recording has readings long before the session ends, and the report adds them up.
  ASSERT_TRUE(WaitUntil([&] {
    return !RowsOfType(Tracerctl(kRoot, {"report", recording, "--format", "json"}).out,
                       "program_stats")
                .empty();
  }));
  Json row = TheRowOf(RowsOfType(stats.Stop().out, "program_stats"), holder.Program("uprobe"));
  EXPECT_EQ(row["runs"], 1000);
  EXPECT_GT(row["ns_per_run"], 0);
  EXPECT_NEAR(row["runs_per_second"].get<double>(), 1e12 / row["elapsed_ns"].get<double>(), 1);

  holder->Write("x");
  ASSERT_TRUE(holder->WaitForOut("called\ncalled"));
  const std::string id = std::to_string(holder.Program("uprobe"));
  EXPECT_THAT(RunProgram({"bpftool", "prog", "show", "id", id}).out, HasSubstr("run_cnt 1000\n"));
  EXPECT_THAT(Ctl(kRoot, {"bpf", "--stats", "-I", "10ms"}).out, HasSubstr("RUNS/S"));
}

using HostBpfUsage = DaemonTest;

TEST_F(HostBpfUsage, WrongRequestsGetOneClearMessage) {
  const std::pair<Args, std::string> cases[] = {
      {{"bpf", "--watch", "-I", "0", "--duration", "10ms"}, "a time above 0"},
      {{"bpf", "--watch", "-I", "1", "--duration", "10ms"}, "at least 10ms"},
      {{"bpf", "-I", "1s"}, "needs --watch or --stats"},
      {{"bpf", "--watch", "--format", "bpftool", "--duration", "10ms"}, "hold one listing"},
      {{"bpf", "--stats"}, "needs scope host"}};
  for (const auto& [args, message] : cases) {
    const Outcome outcome = Ctl(kPlainUser, args);
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(outcome.out, "");
  }
}

// In a pid namespace of its own, where the daemon sees no other process's fds.
TEST(HostBpf, BothMethodsListAUprobeAsBpftoolDoes) {
  SKIP_WITHOUT_PROGRAM("bpftool");
  TempDir temp;
  const std::string script = R"(
      "$0" --socket socket 2>log &
      sleep infinity | "$2" uprobe uretprobe:link >held &
      until grep -qs ready held && "$1" --socket socket session list >/dev/null 2>&1; do sleep 0.01; done
      bpftool perf >bpftool
      for method in iterator proc; do "$1" --socket socket bpf --method $method --format bpftool >$method; done)";
  const Outcome outcome =
      RunProgram({"unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", script,
                  Binary("tracerd"), Binary("tracerctl"), Workload("bpf_holder")},
                 {.directory = temp.path()});
  SKIP_IF(outcome.err.starts_with("unshare:"), "pid namespaces are not allowed here");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("in a pid namespace"));
  const std::string expected = Contents(temp.Path("bpftool"));
  EXPECT_EQ(Lines(expected).size(), 2);
  EXPECT_EQ(Contents(temp.Path("iterator")), expected);
  EXPECT_EQ(Contents(temp.Path("proc")), expected);
}

}  // namespace
}  // namespace tracerd::rig
