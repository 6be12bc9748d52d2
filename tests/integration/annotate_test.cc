// `annotate`, archives, and naming a stripped program later. Each test builds its own program, so
// that it can move, change or delete the files.
#include <filesystem>

#include "lib/binary/binary.h"
#include "tests/rig/rig.h"
#include "tests/support/profile_builder.h"

namespace tracerd::rig {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kSource[] = R"(#include <time.h>
volatile unsigned long sink = 1, divisor = 3;
__attribute__((noinline)) static void churn(void) {
	sink += 1;
	for (int i = 0; i < 100000; i++) sink = sink / divisor + i;  // the hot line
	sink += 2;
}
int main(void) {
	while (clock() < CLOCKS_PER_SEC / 4) churn();
	return 0;
}
)";
constexpr int kHotLine = 5;

class HostAnnotateTest : public DaemonTest {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_PROGRAM("gcc");
    source_ = temp_.Write("tree/src/hot.c", kSource);
    Build("-O1");
  }

  void Build(const std::string& flag) {
    OutputOf({"gcc", "-g", flag, "-Wl,--build-id", source_, "-o", program_});
  }

  void Record(Args args = {}) {
    args.insert(args.begin(), {"profile", "-o", recording_});
    args.insert(args.end(), {"--", program_});
    const Outcome outcome = Ctl(kPlainUser, args);
    ASSERT_EQ(outcome.status, 0) << outcome;
  }

  Outcome Read(const std::string& verb, const Args& args, Args env = {}) {
    Args command = {Binary("tracerctl"), verb, recording_};
    command.insert(command.end(), args.begin(), args.end());
    env.push_back("DEBUGINFOD_CACHE_PATH=" + temp_.Path("cache"));
    const Outcome outcome = RunProgram(command, {.user = kPlainUser, .env = env});
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome;
  }

  std::vector<Json> Rows(Args args, std::string_view kind, const Args& env = {}) {
    args.insert(args.end(), {"churn", "--format", "json"});
    std::vector<Json> rows = RowsOfType(Read("annotate", args, env).out, "annotation");
    std::erase_if(rows, [&](const Json& row) { return row["kind"] != kind; });
    return rows;
  }

  static Json Hottest(const std::vector<Json>& rows) {
    if (rows.empty()) return {{"text", ""}, {"line", 0}, {"self_share", 0}};
    return *std::ranges::max_element(
        rows, {}, [](const Json& row) { return row["self_samples"].get<int>(); });
  }

  static void ExpectHotLine(const std::vector<Json>& lines) {
    const Json line = Hottest(lines);
    EXPECT_EQ(line["line"], kHotLine);
    EXPECT_THAT(line["text"], HasSubstr("// the hot line"));
    EXPECT_GT(line["self_share"].get<double>(), 0.5);
  }

  static void ExpectHotInstruction(const std::vector<Json>& instructions) {
    EXPECT_EQ(Hottest(instructions)["line"], kHotLine);
    EXPECT_TRUE(std::ranges::any_of(instructions, [](const Json& row) {
      return row["text"].get<std::string>().find("div") != std::string::npos;
    }));
  }

  // Leaves the symbols only in `debug_file`.
  void Strip(const std::string& debug_file) {
    fs::create_directories(fs::path(debug_file).parent_path());
    OutputOf({"objcopy", "--only-keep-debug", program_, debug_file});
    OutputOf({"strip", program_});
  }

  std::string BuildId() const {
    return std::string(ElfFile::OpenPath(program_).value()->build_id());
  }

  std::string source_;
  const std::string program_ = temp_.Path("hot");
  const std::string recording_ = temp_.Path("hot.tracer");
};

TEST_F(HostAnnotateTest, SamplesLandOnTheHotLineAndItsInstructions) {
  Record();
  ExpectHotLine(Rows({"--source"}, "line"));
  const std::vector<Json> instructions = Rows({"--asm"}, "instruction");
  ExpectHotInstruction(instructions);

  const std::string objdump =
      RunProgram({"objdump", "--disassemble=churn", "--no-show-raw-insn", program_}).out;
  int samples = 0;
  for (const Json& row : instructions) {
    EXPECT_THAT(objdump, HasSubstr(" " + row["address"].get<std::string>().substr(2) + ":\t"));
    samples += row["self_samples"].get<int>();
  }
  EXPECT_EQ(Rows({}, "function").at(0)["self_samples"], samples);

  const Outcome plain = Read("annotate", {});
  EXPECT_THAT(plain.out, HasSubstr("// the hot line"));
  EXPECT_THAT(plain.out, Not(HasSubstr("hot.c changed")));
  const Outcome mixed = Read("annotate", {"hot:main", "--asm", "--source"});
  EXPECT_THAT(mixed.out, HasSubstr("hot.c:9  while (clock()"));
  EXPECT_THAT(mixed.out, HasSubstr("<churn>"));
}

TEST_F(HostAnnotateTest, MovedSourcesAreFoundAndWrittenOut) {
  Record();
  fs::rename(temp_.Path("tree"), temp_.Path("moved"));
  const Outcome missing = Read("annotate", {"churn"});
  EXPECT_THAT(missing.out, HasSubstr("use --search-dirs"));
  EXPECT_THAT(missing.out, HasSubstr("Instruction"));
  ExpectHotLine(Rows({"--search-dirs", "/no/such," + temp_.Path("moved")}, "line"));

  Args args = {"--base-dirs",       temp_.Path("tree"), "--search-dirs",
               temp_.Path("moved"), "--output-dir",     temp_.Path("out")};
  Read("annotate", args);
  Read("annotate", args);
  EXPECT_THAT(Contents(temp_.Path("out/src/hot.c")),
              testing::ContainsRegex("%.* 5 +for .*the hot line"));

  args.back() = temp_.Path("moved");
  args.insert(args.begin(), {"annotate", recording_});
  EXPECT_THAT(Tracerctl(kRoot, args).err, HasSubstr("not overwritten"));
  EXPECT_EQ(Contents(temp_.Path("moved/src/hot.c")), kSource);
}

TEST_F(HostAnnotateTest, FilesThatNoLongerMatchAreCalledOut) {
  Record();
  temp_.Write("tree/src/hot.c", "int main(void) { return 0; }\n");
  fs::last_write_time(source_, fs::last_write_time(program_) + std::chrono::hours(1));
  const Outcome edited = Read("annotate", {"churn", "--source"});
  EXPECT_THAT(edited.out, HasSubstr("hot.c changed after"));
  EXPECT_THAT(edited.out, HasSubstr("it has 1 lines"));

  Build("-O2");
  EXPECT_THAT(Read("annotate", {"churn", "--asm", "--format", "csv"}).err,
              HasSubstr("no longer matches the recording"));
  const Json instruction = Hottest(Rows({"--asm"}, "instruction"));
  EXPECT_EQ(instruction["text"], "");
  EXPECT_EQ(instruction["line"], kHotLine);
}

TEST_F(HostAnnotateTest, AnArchiveNeedsNoOtherFile) {
  Record({"--archive"});
  const std::string flat = Read("report", {}).out;
  fs::remove_all(temp_.Path("tree"));
  fs::remove(program_);
  EXPECT_THAT(flat, HasSubstr("churn"));
  EXPECT_EQ(Read("report", {}).out, flat);
  ExpectHotLine(Rows({"--source"}, "line"));
  ExpectHotInstruction(Rows({"--asm"}, "instruction"));
  EXPECT_THAT(Read("annotate", {"churn", "--asm", "--source"}).out, Not(HasSubstr("warning")));
}

TEST_F(HostAnnotateTest, AnArchiveLeavesOutWhatTheUserCannotRead) {
  fs::permissions(source_, fs::perms::owner_read);
  Record({"--archive"});
  fs::remove(source_);
  EXPECT_THAT(Read("annotate", {"churn", "--source"}).out, Not(HasSubstr("the hot line")));
}

TEST_F(HostAnnotateTest, ADebugDirectoryNamesAStrippedProgramLater) {
  const std::string id = HexBytes(BuildId());
  const std::string debug_file =
      temp_.Path(fmt::format("debug/.build-id/{}/{}.debug", id.substr(0, 2), id.substr(2)));
  temp_.Copy(program_, "builds/v1/unstripped");
  Strip(debug_file);
  Record();
  EXPECT_THAT(Read("report", {}).out, Not(HasSubstr("churn")));
  ExpectHotInstruction(Rows({"--asm", "--debug-dir", temp_.Path("debug")}, "instruction"));

  fs::remove(program_);
  for (const std::string& directory : {temp_.Path("debug"), temp_.Path("builds")}) {
    EXPECT_THAT(Read("report", {"--format=folded", "--debug-dir", directory}).out,
                testing::ContainsRegex("hot;.*main;churn"));
    EXPECT_THAT(Read("report", {"--format=json", "--debug-dir", directory}).out,
                HasSubstr(R"("function":"churn")"));
    ExpectHotLine(Rows({"--debug-dir", directory}, "line"));
  }

  Build("-O2");
  OutputOf({"objcopy", "--only-keep-debug", program_, debug_file});
  EXPECT_THAT(Read("report", {"--debug-dir", temp_.Path("debug")}).out, Not(HasSubstr("churn")));
}

TEST_F(HostAnnotateTest, DebuginfodGivesNamesCodeAndSource) {
  const std::string folder = "served/buildid/" + HexBytes(BuildId());
  Strip(temp_.Path(folder + "/debuginfo"));
  Record();
  fs::rename(program_, temp_.Path(folder + "/executable"));
  temp_.Write(folder + "/source" + source_, kSource);
  fs::remove(source_);

  Process server({"/usr/bin/python3", "-u", "-m", "http.server", "0", "--bind", "127.0.0.1",
                  "--directory", temp_.Path("served")});
  ASSERT_TRUE(server.WaitForOut("/)"));
  const std::string greeting = server.out();
  const size_t start = greeting.find("http://");
  const std::string url = greeting.substr(start, greeting.find("/)") - start);
  const Args env = {"DEBUGINFOD_URLS=" + url};

  EXPECT_THAT(Read("report", {"--no-debuginfod"}, env).out, Not(HasSubstr("churn")));
  EXPECT_EQ(server.err(), "");
  EXPECT_THAT(Read("report", {}, env).out, HasSubstr("churn"));
  ExpectHotLine(Rows({}, "line", env));
  ExpectHotInstruction(Rows({"--asm", "--debuginfod", url}, "instruction"));
}

// Any ELF file with _stext can stand in for a kernel that was loaded at another address.
TEST_F(HostAnnotateTest, VmlinuxIsRelocatedAndMustMatch) {
  Build("-Wl,--defsym=_stext=_start");
  const auto kernel = tracerd::Binary::Open(program_, {}).value();
  const uint64_t moved = kTestKernelText + kernel->AddressOfSymbol("churn").value() -
                         kernel->AddressOfSymbol("_stext").value();
  ProfileBuilder stream;
  stream.Samples(4, {TestFrame("").In("[kernel]", BuildId()).At(moved)});
  WriteRecording({&stream}, recording_);
  EXPECT_EQ(Read("report", {"--format=folded", "--vmlinux", program_}).out, "app;churn 4\n");
  const Json first = Hottest(Rows({"--asm", "--vmlinux", program_}, "instruction"));
  EXPECT_EQ(first["address"], fmt::format("{:#x}", moved));
  EXPECT_NE(first["text"], "");

  const Outcome wrong = Read("report", {"--vmlinux", Workload("split_spin")});
  EXPECT_THAT(wrong.err, HasSubstr("ignored --vmlinux"));
  EXPECT_THAT(wrong.out, Not(HasSubstr("churn")));
}

TEST_F(HostAnnotateTest, AnArm64ArchiveReadsOnAnyMachine) {
  v1::ArchivedFile code;
  code.set_path("/bin/app");
  code.set_address(0x400);
  code.set_content(std::string("\x00\x04\x00\x91\x00\x08\xc1\x9a\xc0\x03\x5f\xd6", 12));
  ProfileBuilder stream({.architecture = "aarch64"});
  stream.Samples(9, {TestFrame("churn").At(0x400, 4)}).Archive(code);
  WriteRecording({&stream}, recording_);
  EXPECT_EQ(Hottest(Rows({}, "instruction"))["text"], "udiv x0, x0, x1");
}

TEST_F(HostAnnotateTest, RecordedPathsStayUnderTheOutputDirectory) {
  v1::ArchivedFile source;
  source.set_kind(v1::ArchivedFile::SOURCE);
  source.set_path("../escaped.c");
  source.set_content("line one\n");
  ProfileBuilder stream;
  stream.Samples(1, {TestFrame("churn").Line(source.path(), 1)}).Archive(source);
  WriteRecording({&stream}, recording_);
  Read("annotate", {"--output-dir", temp_.Path("out")});
  EXPECT_THAT(Contents(temp_.Path("out/escaped.c")), HasSubstr("line one"));
  EXPECT_FALSE(fs::exists(temp_.Path("escaped.c")));
}

}  // namespace
}  // namespace tracerd::rig
