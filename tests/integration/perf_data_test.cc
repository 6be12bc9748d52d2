// Files that perf records, read without a daemon. perf's own reports are the oracle.
#include <filesystem>
#include <regex>

#include "lib/base/text.h"
#include "lib/binary/architecture.h"
#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using SampleCounts = std::map<std::string, int>;

class HostPerfData : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_PROGRAM("perf"); }

  // HOME is where perf keeps its copies of the sampled files.
  ProcessOptions InFolder() const {
    return {.env = {"HOME=" + temp_.path()}, .directory = temp_.path()};
  }

  // perf mounts tracefs if it finds none, and leaves it mounted.
  Outcome Shell(const std::string& line) const {
    return RunProgram({"unshare", "--mount", "bash", "-o", "pipefail", "-c", line}, InFolder());
  }
  std::string Output(const std::string& line) const {
    const Outcome outcome = Shell(line);
    EXPECT_EQ(outcome.status, 0) << line << outcome;
    return outcome.out;
  }
  void Record(std::string_view options, const std::string& command) const {
    // The ring has room for all samples, however late perf is to read it.
    const bool is_pipe = options.find("-o -") != std::string_view::npos;
    Output(fmt::format("perf record -q -m 8M --no-bpf-event {} -- {}{}", options, command,
                       is_pipe ? " > perf.data" : ""));
  }
  // `arguments` are for the shell.
  Outcome Ours(std::string_view arguments) const {
    Outcome outcome = Shell(fmt::format("{} {}", Binary("tracerctl"), arguments));
    EXPECT_EQ(outcome.status, 0) << arguments << outcome;
    return outcome;
  }

  SampleCounts PerfSamplesByEvent() const {
    SampleCounts counts;
    const std::string script = Output("perf script -G --no-inline -F event -i perf.data");
    for (const std::string_view line : Lines(script)) {
      const std::string_view event = Trim(line);
      if (event.ends_with(':')) ++counts[std::string(event.substr(0, event.size() - 1))];
    }
    return counts;
  }
  SampleCounts OurSamplesByEvent() const {
    SampleCounts counts;
    for (const Json& row : ParseJsonLines(Ours("report perf.data --format json").out)) {
      if (row["type"] == "sample" || row["type"] == "event") ++counts[row["event"]];
    }
    return counts;
  }

  const TempDir temp_;
  const std::string spin_ = Workload("split_spin") + " 100";
};

// The samples of the stacks in folded text that end so.
int SamplesEndingIn(std::string_view folded, std::string_view end) {
  int samples = 0;
  for (const std::string_view line : Lines(folded)) {
    const size_t space = line.rfind(' ');
    if (line.substr(0, space).ends_with(end))
      samples += ParseInteger<int>(line.substr(space + 1)).value();
  }
  return samples;
}

// For the folded samples of a program named app.
auto HasOnlyOffsets() { return testing::MatchesRegex("(app;app\\+0x[0-9a-f]+ [0-9]+\n)+"); }

class HostPerfModes : public HostPerfData, public testing::WithParamInterface<const char*> {};

TEST_P(HostPerfModes, TheSamplesAndTheTopFunctionsArePerfs) {
  Record(fmt::format("-F 999 {}", GetParam()), spin_);
  const SampleCounts samples = PerfSamplesByEvent();
  ASSERT_FALSE(samples.empty());
  EXPECT_EQ(OurSamplesByEvent(), samples);

  const std::string report = Output(
      "perf report --stdio --no-children --no-inline --no-group -g none -F sample,sym -i "
      "perf.data");
  const Outcome flat = Ours("report perf.data --view flat --threshold 0 --format json");
  EXPECT_THAT(flat.err, Not(ContainsRegex("warning|no names for /")));
  std::vector<std::string> spins;
  for (const Json& row : RowsOfType(flat.out, "function")) {
    const std::string function = row["function"];
    if (!function.starts_with("spin_") || !row["event"].get<std::string>().starts_with("cpu-clock"))
      continue;
    spins.push_back(function);
    EXPECT_THAT(report, ContainsRegex(fmt::format(" {} +\\[\\.\\] {}",
                                                  row["self_samples"].get<int>(), function)));
  }
  EXPECT_THAT(spins, testing::UnorderedElementsAre("spin_heavy", "spin_light"));
}

INSTANTIATE_TEST_SUITE_P(, HostPerfModes,
                         testing::Values("-e cpu-clock", "-e cpu-clock -g -z",
                                         "-e cpu-clock -g -o -", "-e cpu-clock --call-graph dwarf",
                                         "-e cpu-clock --call-graph dwarf -z -o -",
                                         "-e cpu-clock,page-faults --buildid-mmap -k mono",
                                         "-e '{cpu-clock,page-faults}:S'",
                                         "-e cpu-clock -g --threads"));

TEST_F(HostPerfData, AHalfWrittenReturnAddressNamesNoCaller) {
  SKIP_UNLESS(&HostArchitecture() == &kX86_64, "only x86 has the return address on the stack");
  Record("-e cpu-clock:k -F 999 --call-graph dwarf", Workload("torn_return") + " 200");
  const std::string folded = Ours("report --format folded").out;
  EXPECT_THAT(folded, HasSubstr(";[truncated];half_written;"));
  EXPECT_THAT(folded, Not(HasSubstr("bystander")));
}

TEST_F(HostPerfData, CopiesOfStacksAreUnwoundAndWrittenAsViewersReadThem) {
  Record("-e cpu-clock:u -F 999 --call-graph dwarf", Workload("stack_shapes") + " chain 100");
  const std::string folded = Ours("report --format folded").out;
  const int in_leaf = SamplesEndingIn(folded, ";leaf;churn");
  ASSERT_GT(in_leaf, 0) << folded;
  // A copy comes short if the kernel cannot read the stack at that moment.
  EXPECT_GE(SamplesEndingIn(folded, ";main;TakeTurn;outer;middle;leaf;churn"), in_leaf * 9 / 10)
      << folded;
  EXPECT_THAT(folded, HasSubstr("stack_shapes;_start;"));
  EXPECT_THAT(Ours("annotate -i perf.data leaf --stdio").out, HasSubstr("stack_shapes.c"));
  EXPECT_THAT(Ours("diff perf.data perf.data").out, ContainsRegex("0\\.00 .* leaf"));

  // The shapes that stackcollapse-perf.pl looks for.
  const std::regex first_line(R"(\S.+?\s+\d+/\d+\s+[\d.]+:\s*\d+\s+cpu-clock:u:\s*)");
  const std::regex frame_line(R"(\s+\w+\s*(.+?)(\+0x[\da-f]+)? \(\S*\))");
  std::string collapsed;
  std::string stack;
  const std::string script = Ours("script").out;
  for (const std::string_view text : Split(script, '\n')) {
    const std::string line(text);
    if (std::smatch frame; std::regex_match(line, frame, frame_line)) {
      stack.insert(0, ";" + frame.str(1));
    } else if (line.empty()) {
      collapsed += std::exchange(stack, "") + " 1\n";
    } else {
      EXPECT_TRUE(std::regex_match(line, first_line)) << line;
    }
  }
  EXPECT_EQ(SamplesEndingIn(collapsed, ";middle;leaf;churn"),
            SamplesEndingIn(folded, ";middle;leaf;churn"));
  Ours("report -o saved.tracer");
  EXPECT_EQ(Ours("report saved.tracer --format perf-script").out, script);
}

TEST_F(HostPerfData, TracepointsHaveTheirFieldsAndMakeAProfileToo) {
  for (const char* mode : {"", "-z -o -"}) {
    SCOPED_TRACE(mode);
    Record(fmt::format("-e syscalls:sys_enter_lseek --call-graph dwarf {}", mode),
           Workload("lseek_loop") + " 20");
    const std::string input = *mode != '\0' ? "<(cat perf.data)" : "perf.data";
    const std::vector<Json> events =
        RowsOfType(Ours("report - --format json < " + input).out, "event");
    ASSERT_EQ(events.size(), 20);
    for (size_t i = 0; i < events.size(); ++i) EXPECT_EQ(events[i]["fields"]["offset"], i);
    EXPECT_EQ(OurSamplesByEvent(), (SampleCounts{{"syscalls:sys_enter_lseek", 20}}));
    EXPECT_THAT(Ours("script").out, ContainsRegex("syscalls:sys_enter_lseek: .*offset: 0x13"));
    const std::string folded = Ours("report --format folded").out;
    EXPECT_EQ(SamplesEndingIn(folded, ""), 20);
    EXPECT_THAT(folded, HasSubstr(";main;"));
    // Events on tasks never see the switch to them.
    EXPECT_THAT(Shell(Binary("tracerctl") + " report --view sched").err, HasSubstr("does not see"));
  }
}

TEST_F(HostPerfData, TheKernelsFunctionsArePerfs) {
  Record("-e cpu-clock:k -F 999", Workload("syscall_spin") + " 100");
  SampleCounts theirs;
  const std::string script = Output("perf script -F ip,sym");
  for (const std::string_view line : Lines(script)) ++theirs[std::string(Words(line).back())];
  ASSERT_FALSE(theirs.empty());
  // An address may have several names, so only the numbers of samples are compared.
  const int most = std::ranges::max_element(theirs, {}, &SampleCounts::value_type::second)->second;
  const Json top = RowsOfType(Ours("report --view flat --format json").out, "function").at(0);
  EXPECT_EQ(top["self_samples"], most);
  EXPECT_THAT(top["function"].get<std::string>(), Not(HasSubstr("[kernel]")));
}

TEST_F(HostPerfData, AProgramThatWasReplacedGivesNoWrongNames) {
  // With -z or -o -, perf records no build ids.
  for (const char* mode : {"-N", "-N -z", "-o -"}) {
    SCOPED_TRACE(mode);
    Output(fmt::format("rm -f app; cp {} app", Workload("split_spin")));
    Record(fmt::format("-e cpu-clock:u -F 999 {}", mode), "./app 50");
    EXPECT_THAT(Ours("report").out, HasSubstr("spin_heavy"));
    // In place, so that only the time tells.
    Output(
        fmt::format("cp {} app; touch -r perf.data -d '+1 second' app", Workload("stack_shapes")));
    const Outcome outcome = Ours("report --image app --format folded");
    EXPECT_THAT(outcome.err, HasSubstr("no names for " + temp_.Path("app")));
    EXPECT_THAT(outcome.out, HasOnlyOffsets());
  }
}

TEST_F(HostPerfData, AProgramThatWasReplacedWhilePerfRanGivesNoWrongNames) {
  temp_.Copy(Workload("split_spin"), "app");
  Record("-e cpu-clock:u -F 999 -N",
         fmt::format("sh -c './app 50; cp {} new; mv new app'", Workload("stack_shapes")));
  const Outcome outcome = Ours("report --image app --format folded");
  EXPECT_THAT(outcome.err, HasSubstr("it was replaced while perf ran"));
  EXPECT_THAT(outcome.out, HasOnlyOffsets());
}

TEST_F(HostPerfData, PerfsCopyNamesAProgramThatHasGone) {
  temp_.Copy(Workload("split_spin"), "app");
  Record("-e cpu-clock:u -F 999", "./app 50");
  std::filesystem::remove(temp_.Path("app"));
  EXPECT_THAT(Ours("report").out, HasSubstr("spin_heavy"));
}

TEST_F(HostPerfData, ACutFileGivesWhatItHas) {
  // perf writes one CPU's records after another's, so the cut could take a moved task's mappings.
  Record("-e cpu-clock:u -F 999 --call-graph dwarf", "taskset -c 0 " + spin_);
  const int all = SamplesEndingIn(Ours("report --format folded").out, "");
  std::filesystem::resize_file(temp_.Path("perf.data"),
                               std::filesystem::file_size(temp_.Path("perf.data")) / 2);
  const Outcome half = Ours("report --format folded");
  EXPECT_THAT(half.err, HasSubstr("perf.data is cut short"));
  // Nearly all of the file is samples of one size.
  EXPECT_NEAR(SamplesEndingIn(half.out, ""), all / 2.0, all / 10.0 + 3);
  EXPECT_THAT(half.out, HasSubstr(";main;spin_"));
  EXPECT_THAT(Ours("annotate").err, HasSubstr("perf.data is cut short"));
}

}  // namespace
}  // namespace tracerd::rig
