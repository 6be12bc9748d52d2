// Names and stacks of known programs, as a plain user gets them from `tracerctl profile`.
#include <filesystem>

#include "daemon/host/proc.h"
#include "lib/base/text.h"
#include "lib/binary/elf_file.h"
#include "tests/rig/rig.h"
#include "tests/support/folded_profile.h"

namespace tracerd::rig {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kChain[] = ";main;TakeTurn;outer;middle;leaf";

std::string Repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

class Names : public DaemonTest {
 protected:
  FoldedProfile Folded(const std::string& program, const std::string& shape = "chain",
                       const std::string& argument = "", Args options = {}) {
    options.insert(options.begin(), {"profile", "--format", "folded"});
    options.insert(options.end(), {"--", program, shape, "200"});
    if (!argument.empty()) options.push_back(argument);
    return FoldedProfile(Ctl(kPlainUser, options));
  }

  const std::string shapes_ = Workload("stack_shapes");
};
using HostNames = Names;

TEST_F(Names, AStackWithoutFramePointersIsWholeAndHasItsInlinedCall) {
  const FoldedProfile profile = Folded(shapes_);
  EXPECT_THAT(profile.With(";leaf"), Each(AllOf(IsWholeWith(kChain), HasSubstr(";_start;"))));
  EXPECT_THAT(profile.With(";churn"), Each(HasSubstr(";leaf;churn")));
}

TEST_F(Names, TheVdsoIsUnwound) {
  // Under emulation few samples fall in the vdso, so it runs until one has.
  Process profile =
      StartCtl(kPlainUser, {"profile", "--format", "json", "--", shapes_, "vdso", "600000"});
  ASSERT_TRUE(profile.WaitForOut(R"("module":"[vdso]")"));
  int in_vdso = 0;
  for (const Json& sample : RowsOfType(profile.Stop().out, "sample")) {
    const std::string stack = sample["stack"].dump();
    if (stack.find(R"("module":"[vdso]")") == std::string::npos) continue;
    ++in_vdso;
    EXPECT_THAT(stack, HasSubstr(R"("function":"main")"));
  }
  EXPECT_GT(in_vdso, 0);
}

TEST_F(Names, AStackGoesOnThroughASignal) {
  EXPECT_THAT(Folded(shapes_, "signal").With(";leaf"),
              Each(AllOf(IsWholeWith(";on_signal;middle;leaf"), HasSubstr(";main;"))));
}

TEST_F(HostNames, EveryLinkerGivesTheSameStack) {
  for (const char* variant : {"_exported", "_lld", "_lld_fixed", "_mold", "_mold_fixed"}) {
    EXPECT_THAT(Folded(Workload(std::string("stack_shapes") + variant)).With(";leaf"),
                Each(IsWholeWith(kChain)));
  }
  for (const char* library : {"stack_library", "stack_library_lld", "stack_library_mold"}) {
    EXPECT_THAT(Folded(shapes_, "library", Workload(library)).With(";library_leaf"),
                Each(IsWholeWith(";main;TakeTurn;call_loaded_code;library_spin;library_leaf")));
  }
}

TEST_F(HostNames, AFramelessLeafKeepsItsCaller) {
  for (const char* program : {"stack_shapes_fp", "stack_shapes_debug_frame"}) {
    EXPECT_THAT(Folded(Workload(program)).With(";leaf"), Each(IsWholeWith(kChain)));
  }
}

// On arm64 the top bits of each saved return address hold a signature.
TEST_F(HostNames, ControlFlowProtectionLeavesTheStackWhole) {
  for (const char* shape : {"chain", "signal"}) {
    EXPECT_THAT(Folded(Workload("stack_shapes_protected"), shape).With(";leaf"),
                Each(AllOf(IsWholeWith(";middle;leaf"), HasSubstr(";main;"))));
  }
}

TEST_F(HostNames, FramePointersServeWhereThereAreNoTables) {
  EXPECT_THAT(Folded(Workload("stack_shapes_no_cfi"), "nest", "5").With(";leaf"),
              Contains(IsWholeWith(";main;nest;nest;nest;nest;")));
}

TEST_F(HostNames, AThreadsStackReachesItsStart) {
  EXPECT_THAT(Folded(shapes_, "thread").With(";leaf"), Each(IsWholeWith(";in_thread;middle;leaf")));
}

TEST_F(HostNames, ADeepStackIsWholeOrMarked) {
  EXPECT_THAT(Folded(shapes_, "recurse", "40").With(";leaf"),
              Each(IsWholeWith(";main;TakeTurn" + Repeated(";recurse", 40) + ";leaf")));
  EXPECT_THAT(Folded(Workload("stack_shapes_fp"), "nest", "300").With(";leaf"),
              Each(IsWholeWith(";main;TakeTurn" + Repeated(";nest", 300) + ";leaf")));
  EXPECT_THAT(Folded(shapes_, "recurse", "200").With(";leaf"),
              Each(HasSubstr(";[truncated];recurse;")));
  EXPECT_THAT(Folded(shapes_, "nest", "2000").With(";leaf"), Each(HasSubstr(";[truncated];nest;")));
}

class HostStrippedNames : public Names {
 protected:
  HostStrippedNames() {
    StartDaemon({.config = fmt::format("debug_directories = [\"{}\"]\n", temp_.Path("debug"))});
    OutputOf({"strip", "-o", stripped_, whole_});
  }

  std::string KeepDebug(const std::string& from, std::string_view name) {
    const std::string path = temp_.Write(name, "");
    OutputOf({"objcopy", "--only-keep-debug", from, path});
    return path;
  }

  const std::string whole_ = Workload("stack_shapes_exported");
  const std::string stripped_ = temp_.Path("stripped");
};

TEST_F(HostStrippedNames, ComeFromADebugFileByBuildId) {
  const std::string id = HexBytes(ElfFile::OpenPath(whole_).value()->build_id());
  KeepDebug(whole_, fmt::format("debug/.build-id/{}/{}.debug", id.substr(0, 2), id.substr(2)));
  EXPECT_THAT(Folded(stripped_).With(";leaf"), Each(IsWholeWith(kChain)));
}

TEST_F(HostStrippedNames, ComeFromADebugLinkUnlessItIsStale) {
  OutputOf({"objcopy", "--add-gnu-debuglink=" + KeepDebug(whole_, "stripped.debug"), stripped_});
  EXPECT_THAT(Folded(stripped_).With(";leaf"), Each(IsWholeWith(kChain)));

  KeepDebug(shapes_, "stripped.debug");
  const FoldedProfile stale = Folded(stripped_);
  EXPECT_THAT(stale.With(";main;outer;stripped+0x"), Each(Not(HasSubstr("leaf"))));
  EXPECT_THAT(stale.notes, AllOf(HasSubstr("stripped.debug"), HasSubstr("stale")));
}

TEST_F(HostStrippedNames, ComeFromADebugFileThatOnlyTheContainerHas) {
  const std::string id = HexBytes(ElfFile::OpenPath(whole_).value()->build_id());
  const std::string debug = KeepDebug(whole_, "kept");
  std::filesystem::create_directory(temp_.Path("debug"));
  const std::string script = fmt::format(
      "mount -t tmpfs none {0} && mkdir -p {0}/.build-id/{1} && cp {2} {0}/.build-id/{1}/{3}.debug"
      " && echo ready && exec {4} chain 600000",
      temp_.Path("debug"), id.substr(0, 2), debug, id.substr(2), stripped_);
  Process program({"unshare", "-m", "sh", "-c", script}, {.user = kRoot});
  ASSERT_TRUE(program.WaitForOut("ready"));
  Process profile = StartCtl(kRoot, {"profile", "--format", "json", "-p", program.pid_text()});
  EXPECT_TRUE(profile.WaitForOut(R"("function":"leaf")"));
  EXPECT_EQ(profile.Stop().status, 0);
}

TEST_F(HostStrippedNames, ComeFromMiniDebugInfoAndTheExportsTogether) {
  const std::string mini = KeepDebug(whole_, "mini");
  OutputOf({"objcopy", "-S", "--keep-symbol=middle", "--keep-symbol=leaf", mini});
  OutputOf({"xz", mini});
  OutputOf({"objcopy", "--add-section", ".gnu_debugdata=" + mini + ".xz", stripped_});
  EXPECT_THAT(Folded(stripped_).With(";leaf"), Each(IsWholeWith(";main;outer;middle;leaf")));
}

// The kernel reads only the program headers, so both of these run.
TEST_F(HostNames, ADamagedFileCostsOnlyNames) {
  const auto file = ElfFile::OpenPath(shapes_).value();
  const std::string whole(file->image());
  const size_t loaded = file->FindSection(".comment")->offset;
  std::string garbled = whole;
  for (size_t i = loaded; i < garbled.size(); ++i) garbled[i] = static_cast<char>(i * i >> 3);
  for (const std::string& bytes : {whole.substr(0, loaded), garbled}) {
    const FoldedProfile profile = Folded(temp_.Write("damaged", bytes, 0755));
    EXPECT_THAT(profile.With(";damaged+0x"), Contains(IsWholeWith(";__libc_start_")));
  }
  EXPECT_THAT(Folded(shapes_).With(";leaf"), Each(IsWholeWith(kChain)));
}

TEST_F(HostNames, AHelperThatAlwaysFailsCostsOnlyNames) {
  StartDaemon({.launcher = {"unshare", "-m", "sh", "-c",
                            R"(mount --bind /bin/false "$0-symbols" && exec "$0" "$@")"}});
  const Outcome outcome =
      Ctl(kPlainUser, {"profile", "--format", "json", "--", shapes_, "chain", "200"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(R"("unnamed":"helper_failed")"),
                                 HasSubstr(R"("function":"stack_shapes+0x)")));
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr("the symbol helper failed"));
}

class HostRunningNames : public Names {
 protected:
  ~HostRunningNames() override {
    if (program_) std::filesystem::remove(fmt::format("/tmp/perf-{}.map", program_->pid()));
  }

  // Starts the program, and a profile of it that streams its samples.
  void Start(const std::string& shape, const Args& more = {}) {
    Args command = {shapes_, shape, "600000"};
    command.insert(command.end(), more.begin(), more.end());
    program_.emplace(command, ProcessOptions{.user = kPlainUser, .env = {"WORKLOAD_GATE=1"}});
    ASSERT_TRUE(program_->WaitForOut("ready"));
    profile_.emplace(
        daemon().CtlCommand({"profile", "--format", "json", "-p", program_->pid_text()}),
        ProcessOptions{.user = kPlainUser});
  }

  std::optional<Process> program_;
  std::optional<Process> profile_;
};

TEST_F(HostRunningNames, GeneratedCodeIsNamedFromItsMap) {
  Start("jit");
  ASSERT_TRUE(profile_->WaitForOut("JS:*count down.js:1"));
  const Outcome outcome = profile_->Stop();
  EXPECT_THAT(RowsOfType(outcome.out, "sample"), Contains(testing::Truly([](const Json& sample) {
                const Json& stack = sample["stack"];
                return stack.size() > 2 &&
                       stack[0].value("function", "") == "JS:*count down.js:1" &&
                       stack[1].value("function", "") == "call_loaded_code";
              })));
}

TEST_F(HostRunningNames, AContainersMapIsFoundEvenWhileFdsAreScarce) {
  StartDaemon({.launcher = {"prlimit", "--nofile=1024", "bash", "-c",
                            R"(for _ in {1..400}; do exec {fd}</; done; exec "$0" "$@")"}});
  const Outcome outcome =
      Ctl(kRoot,
          {"profile", "--format", "folded", "--", "unshare", "-m", "sh", "-c",
           R"(exec 3<"$0" && mount -t tmpfs none /tmp && exec /proc/self/fd/3 jit 1000)", shapes_});
  EXPECT_THAT(outcome.out, HasSubstr("JS:*count down.js:1")) << outcome;
}

TEST_F(HostRunningNames, AFifoInPlaceOfTheMapCostsOnlyNames) {
  Start("jit", {"fifo"});
  ASSERT_TRUE(profile_->WaitForOut("[anon]"));
  const Outcome outcome = profile_->Stop();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("call_loaded_code"));
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr("is not a regular file"));
  // The code starts its page, and the samples are a few bytes in.
  EXPECT_THAT(outcome.out, testing::ContainsRegex(R"(\[JIT code at 0x[0-9a-f]+000\])"));
  EXPECT_THAT(outcome.out,
              testing::Not(testing::ContainsRegex(R"(code at 0x[0-9a-f]+[1-9a-f]\])")));
}

TEST_F(HostRunningNames, ASessionOutlivesItsHelper) {
  Process shell({"sh", "-c", R"(read line; "$0" chain 200; read line; "$0" nest 200)", shapes_},
                {.user = kPlainUser, .interactive = true});
  Process profile = StartCtl(kPlainUser, {"profile", "--format", "json", "-p", shell.pid_text()});
  ASSERT_TRUE(profile.WaitForOut("header"));
  shell.Write("\n");
  ASSERT_TRUE(profile.WaitForOut(R"("middle")"));
  int killed = 0;
  for (const pid_t pid : ListProcesses()) {
    if (ReadTaskStatus(pid).value_or(TaskStatus()).parent == daemon().pid()) {
      killed += kill(pid, SIGKILL) == 0;
    }
  }
  EXPECT_EQ(killed, 1);
  shell.CloseInput();
  const Outcome outcome = profile.Wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr(R"("function":"nest")"));
}

TEST_F(HostNames, AGoProgramIsWholeWithOrWithoutItsTables) {
  SKIP_WITHOUT_PROGRAM("go");
  const std::string source = temp_.Write("spin.go", R"(package main
import "time"
//go:noinline
func leaf() (sum int) { for i := 0; i < 1000000; i++ { sum += i }; return }
//go:noinline
func middle() int { return leaf() + 1 }
func main() { for n, t := 0, time.Now(); n < 500 || time.Since(t) < 2e8; n++ { middle() } }
)");
  for (const char* flags : {"-ldflags=", "-ldflags=-s -w"}) {
    const Outcome build = RunProgram({"go", "build", flags, "-o", temp_.Path("spin"), source},
                                     {.env = {"GOCACHE=" + temp_.Path("cache")}});
    ASSERT_EQ(build.status, 0) << build;
    EXPECT_THAT(Folded(temp_.Path("spin")).With(";main.leaf"),
                Contains(IsWholeWith(";runtime.main;main.main;main.middle;main.leaf")));
  }
}

}  // namespace
}  // namespace tracerd::rig
