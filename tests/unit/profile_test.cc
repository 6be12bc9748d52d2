#include <elf.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "client/commands/sampling_options.h"
#include "client/reports/annotate/materials.h"
#include "lib/analysis/profile_diff.h"
#include "lib/analysis/profile_fold.h"
#include "lib/analysis/profile_lines.h"
#include "lib/analysis/profile_views.h"
#include "lib/binary/disassemble.h"
#include "lib/formats/folded.h"
#include "tests/support/profile_builder.h"

namespace tracerd::rig {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Strings = std::vector<std::string>;

struct Folded {
  explicit Folded(const std::vector<ProfileBuilder*>& streams, FoldOptions options = {})
      : fold(std::move(options)) {
    Feed(streams, fold);
    profiles = fold.Profiles();
  }
  const Profile& profile() const { return profiles.front(); }
  const std::string& name(FunctionId id) const { return fold.table().function(id).name; }

  std::string Text(Inlining inlining = Inlining::kShow) const {
    Output out;
    WriteFolded(profiles, inlining, out);
    return std::string(out.contents());
  }
  Strings Flat(Inlining inlining = Inlining::kMerge) const {
    Strings rows;
    for (const FunctionCost& row : FunctionCosts(profile(), inlining)) {
      rows.push_back(fmt::format("{} {}/{}{}", name(row.function), row.self.samples,
                                 row.total.samples,
                                 row.calls ? fmt::format(" x{}", *row.calls) : ""));
    }
    return rows;
  }
  Strings Tree(bool inverted, double threshold = 0) const {
    Strings rows;
    for (const TreeNode& node : CallTree(profile(), Inlining::kShow, inverted, threshold)) {
      rows.push_back(fmt::format("{:{}}{} {}/{}", "", node.depth, name(node.function),
                                 node.self.samples, node.total.samples));
    }
    return rows;
  }

  ProfileFold fold;
  std::vector<Profile> profiles;
};

TEST(ProfileFold, RecursionCountsOnceInATotal) {
  ProfileBuilder stream;
  stream.Samples(5, {"main", "walk", "walk", "walk"}).Samples(2, {"main", "walk", "emit"});
  EXPECT_THAT(Folded({&stream}).Flat(), ElementsAre("walk 5/7", "emit 2/2", "main 0/7"));
}

TEST(ProfileFold, InlinedCodeBelongsToItsHolderUnlessShown) {
  ProfileBuilder stream;
  stream.Samples(3, {"main", TestFrame("sort").Inlining("less")}).Samples(1, {"main", "sort"});
  const Folded folded({&stream});
  EXPECT_THAT(folded.Flat(), ElementsAre("sort 4/4", "main 0/4"));
  EXPECT_THAT(folded.Flat(Inlining::kShow), ElementsAre("less 3/3", "sort 1/4", "main 0/4"));
  EXPECT_EQ(folded.Text(), "app;main;sort 1\napp;main;sort;less 3\n");
  EXPECT_EQ(folded.Text(Inlining::kMerge), "app;main;sort 4\n");
}

TEST(ProfileFold, ACutStackNeverLooksWhole) {
  ProfileBuilder stream;
  stream.Samples(2, {"a", "b"}, {.end = v1::Stack::TOO_DEEP}).Samples(1, {"a", "b"}).Lose(7);
  stream.Samples(1, {"b"}, {.end = v1::Stack::LEAF_ONLY}).Samples(1, {});
  const Folded folded({&stream});
  EXPECT_EQ(folded.Text(), "app;[truncated];a;b 2\napp;[unknown] 1\napp;a;b 1\napp;b 1\n");
  EXPECT_THAT(folded.profile().Caveats(),
              ElementsAre("2 of the stacks are truncated (too_deep 2)", "the session lost 7 rows"));
}

TEST(ProfileFold, ANamelessFunctionIsOneRow) {
  ProfileBuilder stream;
  stream.Samples(2, {TestFrame("").At(0x1000, 4)}).Samples(3, {TestFrame("").At(0x1000, 9)});
  EXPECT_THAT(Folded({&stream}).Flat(), ElementsAre("app+0x1000 5/5"));
}

TEST(ProfileFold, MemoryFollowsDistinctStacksAcrossSegments) {
  ProfileBuilder stream({.segments = {.bytes = 512}});
  std::mt19937 random(1);
  std::map<std::string, int> expected;
  for (int i = 0; i < 3000; ++i) {
    const std::string middle = fmt::format("f{}", random() % 5);
    const std::string leaf = fmt::format("g{}", random() % 4);
    stream.Samples(1, {"main", middle, leaf}, {.tid = static_cast<uint32_t>(i + 1)});
    ++expected[fmt::format("app;main;{};{}", middle, leaf)];
  }
  const auto starts_segment = [](const auto& message) { return message.batch().starts_segment(); };
  ASSERT_GT(std::ranges::count_if(stream.Messages(), starts_segment), 10);
  const Folded folded({&stream});
  std::string text;
  for (const auto& [stack, count] : expected) text += fmt::format("{} {}\n", stack, count);
  EXPECT_EQ(folded.Text(), text);
  EXPECT_EQ(folded.fold.table().stacks(), 20);
  EXPECT_EQ(folded.profile().entries.size(), 20);
}

TEST(ProfileFold, HostsMergeUnlessKeptApartOrOfDifferentEvents) {
  ProfileBuilder one({.host = "a"});
  ProfileBuilder two({.host = "b"});
  ProfileBuilder three({.host = "c", .event = "cycles", .unit = "events"});
  one.Samples(1, {TestFrame("main").In("/bin/app", "old")});
  two.Samples(2, {TestFrame("main").In("/bin/app", "new")});
  three.Samples(4, {"main"});
  EXPECT_THAT(Folded({&one, &two}).Flat(), ElementsAre("main 3/3"));
  EXPECT_EQ(Folded({&one, &two}, {.by_host = true}).Text(), "a;app;main 1\nb;app;main 2\n");
  EXPECT_EQ(Folded({&one, &three}).Text(), "cpu-clock;app;main 1\ncycles;app;main 4\n");
  EXPECT_EQ(ProcessCosts(Folded({&one, &two}, {.by_thread = true}).profile()).size(), 2);
}

TEST(ProfileFold, ClearStartsAgainInTheMiddleOfASegment) {
  struct Restarting : ProfileFold {
    void OnRows(const Rows& rows) override {
      Clear();
      ProfileFold::OnRows(rows);
    }
  } fold;
  ProfileBuilder stream;
  stream.Samples(1, {"early"}).Samples(1, {"kept"}).Messages();
  stream.Samples(2, {"kept"});
  Feed({&stream}, fold);
  Output out;
  WriteFolded(fold.Profiles(), Inlining::kShow, out);
  EXPECT_EQ(out.contents(), "app;kept 2\n");
  EXPECT_EQ(fold.table().stacks(), 1);
}

TEST(ProfileFold, FiltersByThreadNameAndLeafImage) {
  ProfileBuilder stream;
  stream.Samples(1, {"main"}, {.comm = "worker-1"}).Samples(2, {"main"}, {.comm = "[a 0]"});
  stream.Samples(4, {"main", TestFrame("malloc").In("/lib/libc.so.6")});
  const auto samples = [&](SampleFilter filter) {
    const Folded folded({&stream}, {.filter = std::move(filter)});
    EXPECT_EQ(folded.profile().total.samples + folded.profile().filtered_out.samples, 7);
    return folded.profile().total.samples;
  };
  EXPECT_EQ(samples({.comms = {"work*"}}), 1);
  EXPECT_EQ(samples({.comms = {"[a 0]"}}), 2);
  EXPECT_EQ(samples({.images = {"libc*"}}), 4);
  EXPECT_EQ(samples({.comms = {"app"}, .images = {"/bin/app"}}), 0);
}

TEST(ProfileFold, WeightsAreTimeOnlyWhereTheyStandForIt) {
  ProfileBuilder cycles({.event = "cycles:u", .unit = "events"});
  ProfileBuilder faults({.event = "page-faults", .unit = "events"});
  ProfileBuilder blocked({.event = "off-cpu", .off_cpu = true});
  for (ProfileBuilder* stream : {&cycles, &faults, &blocked}) {
    stream->Samples(1, {"a"}, {.period = 30'000}).Samples(1, {"b"}, {.period = 10'000});
  }
  EXPECT_EQ(Folded({&cycles}).profile().TimeNs({1, 30'000}), 1'500'000);
  EXPECT_EQ(Folded({&faults}).profile().TimeNs({1, 30'000}), std::nullopt);
  EXPECT_EQ(Folded({&cycles}).Text(), "app;a 1\napp;b 1\n");
  EXPECT_EQ(Folded({&faults}).Text(), "app;a 30000\napp;b 10000\n");
  EXPECT_EQ(Folded({&blocked}).Text(), "app;a 30\napp;b 10\n");
}

TEST(ProfileViews, ArcsCarryMeasuredCostsAndCalls) {
  ProfileBuilder stream;
  stream.Samples(6, {"main", "slow", "work"}).Samples(1, {"main", "work", "deep"});
  stream.Calls(1, "slow", "work").Calls(99, "main", "work").Calls(5, "main", "idle");
  const Folded folded({&stream});
  EXPECT_THAT(folded.Flat(),
              ElementsAre("work 6/7 x100", "deep 1/1", "main 0/7", "slow 0/6", "idle 0/0 x5"));
  Strings arcs;
  for (const ArcCost& arc : ArcCosts(folded.profile(), Inlining::kMerge)) {
    arcs.push_back(fmt::format("{}>{} {}/{} x{}", folded.name(arc.caller), folded.name(arc.callee),
                               arc.self.samples, arc.total.samples, arc.calls.value_or(0)));
  }
  EXPECT_THAT(arcs, ElementsAre("slow>work 6/6 x1", "main>slow 0/6 x0", "main>work 0/1 x99",
                                "work>deep 1/1 x0", "main>idle 0/0 x5"));
}

TEST(ProfileViews, TreesGoBothWays) {
  ProfileBuilder stream;
  stream.Samples(1, {"main", "a", "x"}).Samples(3, {"main", "b", "x"}).Samples(2, {"main"});
  const Folded folded({&stream});
  EXPECT_THAT(folded.Tree(false),
              ElementsAre("main 2/6", " b 0/3", "  x 3/3", " a 0/1", "  x 1/1"));
  EXPECT_THAT(folded.Tree(true, 0.2), ElementsAre("x 4/4", " b 0/3", "  main 0/3", "main 2/2"));
}

TEST(ProfileViews, AProcessHasTheLastNameOfItsMainThread) {
  ProfileBuilder stream;
  stream.Samples(1, {"f"}, {.comm = "sh"}).Samples(2, {"f"}, {.comm = "make"});
  stream.Samples(4, {"f"}, {.comm = "pool", .tid = 11});
  const Folded folded({&stream}, {.by_thread = true});
  const std::vector<TaskCost> processes = ProcessCosts(folded.profile());
  ASSERT_EQ(processes.size(), 1);
  EXPECT_EQ(processes[0].task.comm, "make");
  EXPECT_EQ(processes[0].cost.samples, 7);
  EXPECT_EQ(ThreadCosts(folded.profile()).size(), 3);
}

TEST(ProfileLines, ALineHasItsOwnSamplesAndThoseOfWhatItCalls) {
  ProfileBuilder stream;
  const TestFrame call = TestFrame("f").Line("a.c", 5);
  stream.Samples(2, {call, call, TestFrame("g").Line("a.c", 20)}).Calls(9, call, "g");
  stream.Samples(3, {TestFrame("f").Line("a.c", 6).Inlining("h", "b.h", 1)});
  const Folded folded({&stream});
  const FunctionId f = FunctionCosts(folded.profile(), Inlining::kMerge)[0].function;
  const FunctionDetail detail = DetailFunctions(folded.profile(), std::vector{f})[0];
  Strings rows;
  for (const auto& [file, lines] : detail.files) {
    for (const auto& [line, cost] : lines) {
      rows.push_back(fmt::format("{}:{} {}/{} x{}", folded.fold.table().file(file), line,
                                 cost.self.samples, cost.total.samples, cost.calls.value_or(0)));
    }
  }
  EXPECT_THAT(rows, testing::UnorderedElementsAre("a.c:5 0/2 x9", "a.c:6 0/3 x0", "b.h:1 3/3 x0"));
  EXPECT_EQ(detail.cost.self.samples, 3);
  EXPECT_EQ(detail.cost.total.samples, 5);
}

TEST(ProfileDiff, FunctionsMatchByNameAcrossBuilds) {
  ProfileBuilder old_build;
  ProfileBuilder new_build;
  old_build.Samples(8, {TestFrame("parse.isra.0").In("/old/app")}).Samples(1, {"gone"});
  old_build.Samples(2, {TestFrame("").At(0x10)});
  new_build.Samples(2, {TestFrame("parse").In("/new/app"), TestFrame("parse.cold").In("/new/app")});
  new_build.Samples(2, {TestFrame("").At(0x20)});
  for (ProfileBuilder* build : {&old_build, &new_build}) {
    build->Samples(3, {TestFrame("").In("/lib/libz.so", "same").At(0x30)});
  }
  const Folded before({&old_build});
  const Folded after({&new_build});
  Strings rows;
  for (const FunctionChange& row :
       CompareFunctions(before.profile(), after.profile(), Inlining::kMerge, false)) {
    rows.push_back(
        fmt::format("{} {}>{}", row.name, row.before.total.samples, row.after.total.samples));
  }
  EXPECT_THAT(rows,
              ElementsAre("parse 8>2", "gone 1>0", "[unnamed in app] 2>2", "libz.so+0x30 3>3"));
}

TEST(FoldedStacks, AwkwardNamesKeepDepthAndTotals) {
  ProfileBuilder stream;
  stream.Samples(3, {"[T; 4]", "f<void (*)()>", "lambda 12"}, {.comm = "a\nb;c"});
  EXPECT_EQ(Folded({&stream}).Text(), "a\\x0ab:c;[T: 4];f<void (*)()>;lambda_12 3\n");
}

TEST(FoldedStacks, AnyBytesMakeOneFrame) {
  constexpr std::string_view kAlphabet("; \n\r\t\0\x1b\xff.019ab", 14);
  std::mt19937 random(2);
  for (int i = 0; i < 2000; ++i) {
    std::string name(random() % 6, ' ');
    for (char& c : name) c = kAlphabet[random() % kAlphabet.size()];
    const std::string frame = FoldedName(name);
    ASSERT_FALSE(frame.empty());
    EXPECT_EQ(frame.find_first_of(std::string_view(";\n\r\0", 4)), std::string::npos) << frame;
    const std::string last_word = frame.substr(frame.rfind(' ') + 1);
    EXPECT_TRUE(last_word == frame || !ParseInteger<int>(last_word)) << frame;
  }
}

Strings Listed(uint16_t machine, std::string_view code, X86Syntax syntax = X86Syntax::kAtt) {
  const Disassembly listing = Disassemble(machine, code, 0x1000, syntax).value();
  Strings lines;
  for (const DisassembledInstruction& line : listing) {
    lines.push_back(line.text + (line.target ? fmt::format(" -> {:x}", *line.target) : ""));
  }
  return lines;
}

TEST(Disassemble, BothArchitectures) {
  using namespace std::string_view_literals;
  EXPECT_THAT(Listed(EM_X86_64, "\x48\x89\xe5\xe8\x10\0\0\0\x06\xc3"sv),
              ElementsAre("mov %rsp, %rbp", "call 0x1018 -> 1018", "(bad)", "ret"));
  EXPECT_THAT(Listed(EM_X86_64, "\x48\x89\xe5", X86Syntax::kIntel), ElementsAre("mov rbp, rsp"));
  EXPECT_THAT(Listed(EM_AARCH64, "\x00\x04\x00\x91\x04\x00\x00\x94\xc0\x03\x5f\xd6\x01"sv),
              ElementsAre("add x0, x0, #1", "bl #0x1014 -> 1014", "ret", "(bad)"));
  EXPECT_FALSE(Disassemble(EM_RISCV, "abcd", 0).ok());
}

TEST(Disassemble, EveryByteOfGarbageIsCovered) {
  std::mt19937 random(3);
  for (int i = 0; i < 300; ++i) {
    std::string code(random() % 70, '\0');
    for (char& byte : code) byte = static_cast<char>(random());
    const Disassembly listing = Disassemble(i % 2 ? EM_X86_64 : EM_AARCH64, code, 0).value();
    uint64_t next = 0;
    for (const auto& line : listing) EXPECT_EQ(line.address, std::exchange(next, next + line.size));
    EXPECT_EQ(next, code.size());
  }
}

TEST(SourceSearch, TriesExactPathsBeforeShorterOnes) {
  const SourceSearch search{{"/new"}, {"/build/", "/build/tree", "/build/tree/s"}};
  EXPECT_THAT(search.Candidates("/build/tree/src/a.c"),
              ElementsAre("/new/src/a.c", "/build/tree/src/a.c", "src/a.c", "/new/a.c"));
}

TEST(SamplingOptions, AreReadAsPerfReadsThem) {
  v1::SessionSpec spec;
  ASSERT_EQ(AddSampleSources({{{"event", "cpu/event=1,umask=2/u,page-faults"},
                               {"count", "50"},
                               {"call-graph", "dwarf,16K"}}},
                             spec),
            OkStatus());
  ASSERT_EQ(spec.sources_size(), 2);
  EXPECT_EQ(spec.sources(0).samples().ShortDebugString(),
            R"(event: "cpu/event=1,umask=2/u" period: 50 unwind: "cfi" stack_bytes: 16384)");
  const auto error = [&](std::vector<Arguments::Given> given) {
    return MessageOf(AddSampleSources({std::move(given)}, spec));
  };
  EXPECT_THAT(error({{"freq", "99"}, {"count", "5"}}), HasSubstr("only one"));
  EXPECT_THAT(error({{"freq", "max"}, {"count", "5"}}), HasSubstr("only one"));
  EXPECT_EQ(ReadSampleRate({{{"freq", "max"}}}).value().frequency, UINT32_MAX);
  EXPECT_THAT(error({{"freq", "0"}}), HasSubstr("at least 1"));
  EXPECT_THAT(error({{"call-graph", "dwraf"}}), HasSubstr("did you mean dwarf"));
  EXPECT_THAT(error({{"event", "cycles,"}}), HasSubstr("position 8: expected an event"));
  EXPECT_THAT(error({{"event", "{cycles,cs}"}}), HasSubstr("leave out the braces"));
}

TEST(SamplingOptions, TheSlashOfABreakpointOpensNoTerms) {
  v1::SessionSpec spec;
  ASSERT_EQ(AddSampleSources({{{"event", "mem:0x1000/8:w, {cs}:u"}}}, spec), OkStatus());
  ASSERT_EQ(spec.sources_size(), 2);
  EXPECT_EQ(spec.sources(0).samples().event(), "mem:0x1000/8:w");
  EXPECT_EQ(spec.sources(1).samples().event(), "{cs}:u");
}

}  // namespace
}  // namespace tracerd::rig
