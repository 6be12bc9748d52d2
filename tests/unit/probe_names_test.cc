// From the names that users write to the lines that tracefs is given.
#include <gmock/gmock.h>

#include <random>

#include "daemon/kernel/probes/kprobe_plan.h"
#include "daemon/kernel/tracefs/owner.h"
#include "daemon/kernel/tracefs/probe_architecture.h"
#include "daemon/kernel/tracefs/saved_settings.h"
#include "lib/spec/trace_options.h"

namespace tracerd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The fetches of a site as the kernel is given them.
std::string FetchText(std::vector<ProbeFetch> fetches) {
  const std::string line = ProbeCommand({"g", "e"}, {.symbol = "f", .fetches = std::move(fetches)},
                                        ProbeDefinition::kOnHit)
                               .value();
  return std::string(Trim(line.substr(std::string_view("p:g/e f").size())));
}

std::string Planned(std::string_view probe, const KernelSignature* signature) {
  const auto fetches = PlanFetches(ParseProbeName(probe).value(), signature);
  return fetches.ok() ? FetchText(*fetches) : MessageOf(fetches.status());
}

TEST(FunctionName, SplitsPathsModulesAndNeverScopes) {
  const auto parts = [](std::string_view text) {
    const FunctionName name = ParseFunctionName(text).value();
    return name.path + "|" + name.function + "|" + name.module;
  };
  EXPECT_EQ(parts("vfs_*"), "|vfs_*|");
  EXPECT_EQ(parts("crypt_map@dm-crypt"), "|crypt_map|dm_crypt");
  EXPECT_EQ(parts("libc:malloc"), "libc|malloc|");
  EXPECT_EQ(parts("./a:b/server:ns::Type::run"), "./a:b/server|ns::Type::run|");
  EXPECT_EQ(parts("./x:name[abi:cxx11]"), "./x|name[abi:cxx11]|");
  for (const char* wrong :
       {"", "a b", "a\nb", "a#b", "!a", "12", "a@", "a@b c", ":f", "p:", "ns::f", "p\n:f"}) {
    EXPECT_FALSE(ParseFunctionName(wrong).ok()) << wrong;
  }
}

TEST(ProbeName, ReadsKindsAndValues) {
  const ProbeName probe =
      ParseProbeName("kprobe:vfs_read(count, ino = file->f_inode.i_ino : x32, $arg2)").value();
  EXPECT_EQ(probe.EventName(), "kprobe:vfs_read");
  ASSERT_EQ(probe.values.size(), 3);
  EXPECT_EQ(probe.values[1].name + probe.values[1].source + probe.values[1].type, "inofilex32");
  EXPECT_THAT(probe.values[1].members, ElementsAre("f_inode", "i_ino"));
  EXPECT_EQ(probe.values[2].name, "arg2");
  const ProbeName usdt = ParseProbeName("usdt:/bin/x:python:gc*").value();
  EXPECT_EQ(usdt.target.path + "|" + usdt.provider + "|" + usdt.target.function,
            "/bin/x|python|gc*");
  for (const char* wrong :
       {"kprobe:", "kprobe:f:traceoff", "uprobe:f", "usdt:x:y", "kprobe:f(a,a)",
        "kprobe:f(a:float)", "kprobe:f(a b)", "kprobe:f(+0(%di))", "kprobe:f(a,)"}) {
    EXPECT_FALSE(ParseProbeName(wrong).ok()) << wrong;
  }
  EXPECT_THAT(SplitEventList("a:b, kprobe:f(x,y),c:[d,e]"),
              ElementsAre("a:b", "kprobe:f(x,y)", "c:[d,e]"));
  EXPECT_THAT(
      SplitEventList("uprobe:/a,b/c:f,sched:x, usdt:/d,e:p:n(arg1,arg2),uretprobe:g:h"),
      ElementsAre("uprobe:/a,b/c:f", "sched:x", "usdt:/d,e:p:n(arg1,arg2)", "uretprobe:g:h"));
}

TEST(ProbeName, NeverBecomesMoreThanOneCommand) {
  std::mt19937 random(4);
  constexpr std::string_view kPieces[] = {"f",  "arg1", "x=", ":u8", ",",  "(",
                                          ")",  "\n",   "#",  " ",   ";",  ":traceoff",
                                          "@m", "->",   "-:", "/",   "\t", "$"};
  int accepted = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string text = round % 2 ? "kprobe:f(" : "kprobe:";
    for (unsigned i = 1 + random() % 4; i > 0; --i) text += kPieces[random() % std::size(kPieces)];
    const StatusOr<ProbeName> probe = ParseProbeName(round % 2 ? text + ")" : text);
    const auto fetches = probe.ok() ? PlanFetches(*probe, nullptr) : probe.status();
    if (!fetches.ok()) continue;
    const auto line = ProbeCommand(
        {"g", "e"},
        {.symbol = probe->target.function, .module = probe->target.module, .fetches = *fetches},
        ProbeDefinition::kOnHit);
    ASSERT_TRUE(line.ok()) << text;
    ++accepted;
    ASSERT_EQ(line->find_first_of("\n#;"), line->size() - 1) << *line;
    ASSERT_EQ(Words(*line).size(), 2 + fetches->size()) << *line;
  }
  EXPECT_GT(accepted, 200);
  EXPECT_FALSE(ProbeCommand({"g", "e"}, {.symbol = "f\n-:x"}, ProbeDefinition::kOnHit).ok());
}

TEST(ProbeCommand, NamesAUsersFileOnlyByItsFd) {
  EXPECT_EQ(ProbeCommand({"g", "e"}, {.file = 9, .file_offset = 0x10, .semaphore_offset = 0x20},
                         ProbeDefinition::kOnHit)
                .value(),
            "p:g/e /proc/self/fd/9:0x10(0x20)\n");
  EXPECT_EQ(
      ProbeCommand({"g", "e"}, {.symbol = "f", .module = "m"}, ProbeDefinition::kOnReturn).value(),
      "r4096:g/e m:f\n");
}

TEST(ProbeFetches, TakeNamesTypesAndOffsetsFromTheRunningKernel) {
  const auto btf = KernelBtf::Load();
  if (!btf.ok()) GTEST_SKIP() << "this kernel has no BTF";
  const KernelSignature read = (*btf)->FindFunction("vfs_read", "").value();
  EXPECT_EQ(Planned("kprobe:vfs_read", &read),
            "file=$arg1:x64 buf=$arg2:x64 count=$arg3:u64 pos=$arg4:x64");
  EXPECT_EQ(Planned("kretprobe:vfs_read", &read), "retval=$retval:s64");
  EXPECT_THAT(Planned("kprobe:vfs_read(file->f_inode->i_mode)", &read),
              testing::MatchesRegex(R"(i_mode=\+0\(\+[0-9]+\(\$arg1\)\):u16)"));
  EXPECT_THAT(Planned("kprobe:vfs_read(file->f_inode->i_sb->s_id)", &read),
              testing::MatchesRegex(R"(s_id=\+[0-9]+\(\+[0-9]+\(\+[0-9]+\(\$arg1\)\)\):string)"));
  EXPECT_THAT(Planned("kprobe:vfs_read(size)", &read), HasSubstr("file, buf, count, pos"));
  EXPECT_THAT(Planned("kprobe:vfs_read(file->f_inod)", &read), HasSubstr("f_inode?"));
  EXPECT_THAT(Planned("kprobe:vfs_read(retval)", &read), HasSubstr("return probe"));
  EXPECT_EQ(Planned("kprobe:f(arg2:string)", nullptr), "arg2=+0($arg2):string");
  EXPECT_EQ((*btf)->FindEnumerator("TCP_LISTEN"), 10);
}

TEST(UsdtArguments, ReadsBothAssemblers) {
  const auto texts = [](const ProbeArchitecture& architecture, std::string_view arguments) {
    std::vector<std::string> result;
    for (const auto& fetch : ParseUsdtArguments(architecture, arguments)) {
      result.push_back(fetch ? FetchText({*fetch}) : "no");
    }
    return result;
  };
  EXPECT_THAT(texts(kX86_64Probes,
                    "-4@%edi 8@-16(%rbp) 4@$-5 1@%r9b 8@x(%rip) 8@(%rax,%rdx,8) 1@%ah 2@(%rsp)"),
              ElementsAre("arg1=%di:s32", "arg2=-16(%bp):u64", "arg3=\\-5:u32", "arg4=%r9:u8", "no",
                          "no", "no", "arg8=+0(%sp):u16"));
  EXPECT_THAT(texts(kArm64Probes, "-4@x0 8@[sp, 16] 4@5 8@[x1] 8@[x1, x2] 8f@v0"),
              ElementsAre("arg1=%x0:s32", "arg2=+16(%sp):u64", "arg3=\\5:u32", "arg4=+0(%x1):u64",
                          "no", "no"));
}

TEST(TraceOptions, AppliesInOrderAndRefusesByName) {
  const TraceOptions options =
      ParseTraceOptions(std::vector{"sym-offset", "irq-info", "noirq-info"}).value();
  EXPECT_TRUE(options.sym_offset);
  EXPECT_FALSE(options.irq_info);
  EXPECT_THAT(MessageOf(TraceOptions().Set("overwrite")), HasSubstr("'overwrite'"));
  EXPECT_THAT(MessageOf(TraceOptions().Set("nosym-ofset")), HasSubstr("nosym-offset"));
}

TEST(Ownership, ClaimsOnlyNamesOfItsOwnForm) {
  EXPECT_TRUE(IsOwnedName("tracerd_12_0123456789ab"));
  EXPECT_TRUE(IsOwnedName("tracerd_12_0123456789ab_3"));
  for (const char* other :
       {"tracerd", "tracerd_test", "tracerd_12_34", "tracerd_12_0123456789ab_mine"}) {
    EXPECT_FALSE(IsOwnedName(other)) << other;
  }
}

TEST(SavedSettings, AreWhatWouldBeWrittenBack) {
  EXPECT_EQ(NormalizeSetting("trace_clock", "local [mono] boot\n"), "mono");
  EXPECT_EQ(NormalizeSetting("per_cpu/cpu0/buffer_size_kb", "1408\n"), "1408");
  EXPECT_EQ(NormalizeSetting("set_graph_function", "#### all functions enabled ####\n"), "");
  EXPECT_EQ(NormalizeSetting("set_ftrace_filter", "a\nb [ext4]\n"), "a b");
  EXPECT_EQ(NormalizeSetting("set_ftrace_pid", "no pid\n"), "");
}

}  // namespace
}  // namespace tracerd
