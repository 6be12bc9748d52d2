// A stripped Go program has only its table of functions, whose place goes by version and linker.
#include "lib/binary/binary.h"
#include "tests/integration/tracing.h"
#include "tests/support/folded_profile.h"
#include "tests/support/managed_profile.h"

namespace tracerd::rig {
namespace {

struct GoBuild {
  std::string name;
  // Of conda-forge; empty for the installed Go.
  std::string package;
  Args options;
};

void PrintTo(const GoBuild& build, std::ostream* out) { *out << build.name; }

std::vector<GoBuild> BuildsWith(const std::string& package) {
  return {{"ByGo", package, {"-ldflags=-linkmode=internal"}},
          {"ByGnuLd", package, {}},
          {"PieByGnuLd", package, {"-buildmode=pie"}},
          {"PieByLld", package, {"-buildmode=pie", "-ldflags=-extldflags=-fuse-ld=lld"}}};
}

class StrippedGo : public TracingTest, public testing::WithParamInterface<GoBuild> {
 protected:
  void Build() {
    const GoBuild& build = GetParam();
    Args command = {build.package.empty() ? "go" : CondaPrefix({build.package}) + "/bin/go",
                    "build", "-o", whole_};
    command.insert(command.end(), build.options.begin(), build.options.end());
    command.push_back(SourcePath("tests/workloads/switch_stacks.go"));
    OutputOf(command, {.env = {"GOCACHE=" + temp_.Path("cache"), "CGO_ENABLED=1", "CC=gcc"},
                       .timeout = std::chrono::seconds(150)});
    OutputOf({"strip", "-o", stripped_, whole_});
  }

  const std::string whole_ = temp_.Path("whole");
  const std::string stripped_ = temp_.Path("stripped");
};

TEST_P(StrippedGo, HasNamesProbesAndWholeStacks) {
  SKIP_WITHOUT_PROGRAM("go");
  Build();
  const auto binary = Binary::Open(stripped_, {}).value();
  const std::string symbols = OutputOf({"nm", whole_});
  for (const std::string name : {"main.main", "main.repeat", "runtime.mallocgc"}) {
    const std::vector<FunctionInfo> found = binary->FindFunctions(name).functions;
    ASSERT_EQ(found.size(), 1) << name;
    EXPECT_THAT(symbols,
                testing::ContainsRegex(fmt::format("{:016x} [tT] {}\n", found[0].address, name)));
  }

  const FoldedProfile profile(Ctl(kPlainUser, {"profile", "--format", "folded", "--", stripped_}));
  EXPECT_GE(profile.WholeShare(";main.readClock", ";runtime.main;main.main;main.repeat;"), 0.8)
      << profile;
  EXPECT_GE(profile.WholeShare(";main.spinInGo", ";main.repeat;main.throughC;"), 0.8) << profile;

  EXPECT_EQ(
      Events(kPlainUser, {"-e", "uprobe:" + stripped_ + ":main.main", "--", stripped_}).size(), 1);

  const Outcome of_assembly =
      Ctl(kPlainUser,
          {"trace", "-e", "uprobe:" + stripped_ + ":runtime.futex(at=arg1)", "--", stripped_});
  EXPECT_NE(of_assembly.status, 0);
  EXPECT_THAT(of_assembly.err, testing::HasSubstr("runtime.futex is Go assembly"));

  // Fedora ships this section in place of the symbols, and it names the C functions too.
  OutputOf({"objcopy", "--only-keep-debug", whole_, temp_.Path("mini")});
  OutputOf({"strip", "--strip-debug", temp_.Path("mini")});
  OutputOf({"xz", temp_.Path("mini")});
  OutputOf({"objcopy", "--add-section", ".gnu_debugdata=" + temp_.Path("mini.xz"), stripped_,
            temp_.Path("packaged")});
  const auto packaged = Binary::Open(temp_.Path("packaged"), {}).value();
  for (const char* name : {"main.main", "spin_in_c"}) {
    EXPECT_EQ(packaged->FindFunctions(name).functions.size(), 1) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Host, StrippedGo, testing::ValuesIn(BuildsWith("")),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Release, StrippedGo, testing::ValuesIn(BuildsWith("go-nocgo=1.26")),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tracerd::rig
