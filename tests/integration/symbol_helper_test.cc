// The real tracerd-symbols, driven through a Symbolizer in this process.
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <filesystem>
#include <random>
#include <set>

#include "daemon/host/proc.h"
#include "daemon/host/settings.h"
#include "daemon/stacks/code_file.h"
#include "daemon/stacks/sandbox.h"
#include "daemon/stacks/user_binary.h"
#include "lib/base/units.h"
#include "lib/binary/binary.h"
#include "tests/support/slow_names.h"

namespace tracerd::rig {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const Caller kPlainCaller{.uid = 65533, .gid = 65533, .scope = Scope::kOwn};
const Caller kRootCaller{.uid = 0, .gid = 0, .scope = Scope::kHost};

std::vector<pid_t> Helpers() {
  std::vector<pid_t> helpers = ListProcesses();
  std::erase_if(helpers, [](pid_t pid) {
    return ReadComm(pid).value_or("") != "tracerd-symbols" ||
           ReadTaskStatus(pid).value_or(TaskStatus()).parent != getpid();
  });
  return helpers;
}

class SymbolHelper : public testing::Test {
 protected:
  ~SymbolHelper() override { SetSettings({}); }

  CodeFileRef Add(const std::string& path) { return symbolizer_.AddFile(Open(path).value(), path); }

  // The function that holds the address, or else why it has no name.
  std::string NameOf(const CodeFileRef& file, uint64_t offset) {
    std::string name;
    BatchBuilder builder(0, [&](const v1::Batch& batch, uint64_t /*rows*/) {
      const v1::Frame& frame = batch.definitions().frames(0);
      name = frame.locations().empty()
                 ? v1::Frame::Unnamed_Name(frame.unnamed())
                 : batch.definitions().strings(frame.locations().rbegin()->function() - 1);
      for (const v1::Note& note : batch.notes()) notes_.push_back(note.code());
    });
    const CodeAddress address{file.get(), offset};
    symbolizer_.Prefetch({&address, 1});
    symbolizer_.AddFrame(builder, address);
    builder.AddNote("flush", "");
    builder.Flush(1);
    std::erase(notes_, "flush");
    return name;
  }

  static uint64_t OffsetIn(const std::string& program, std::string_view function) {
    return Binary::Open(program, {}).value()->FindFunctions(function).functions.at(0).file_offset;
  }
  uint64_t OffsetOf(std::string_view function) const { return OffsetIn(program_, function); }

  TempDir temp_;
  const std::string program_ = Workload("stack_shapes");
  const uint64_t middle_ = OffsetOf("middle");
  Symbolizer symbolizer_{kPlainCaller};
  std::vector<std::string> notes_;
};

TEST_F(SymbolHelper, RunsAsItsCallerWithNoPrivileges) {
  EXPECT_THAT(Helpers(), IsEmpty());
  EXPECT_EQ(NameOf(Add(program_), middle_), "middle");
  const pid_t pid = Helpers().at(0);
  const std::string status = Contents(fmt::format("/proc/{}/status", pid));
  for (const char* line :
       {"Uid:\t65533\t65533\t65533\t65533\n", "Gid:\t65533\t65533\t65533\t65533\n", "Groups:\t \n",
        "CapPrm:\t0000000000000000\n", "NoNewPrivs:\t1\n", "Seccomp:\t2\n"}) {
    EXPECT_THAT(status, HasSubstr(line));
  }
  struct stat facts;
  ASSERT_EQ(stat(fmt::format("/proc/{}/mem", pid).c_str(), &facts), 0);
  EXPECT_EQ(facts.st_uid, 0) << "its own user can read its memory";
  // The standard streams, the socket, and the file for a sanitizer's report.
  const size_t fds = kHasShadowMemory && getenv("ASAN_OPTIONS") != nullptr ? 5 : 4;
  EXPECT_TRUE(
      WaitUntil([&] { return ListDirectory(fmt::format("/proc/{}/fd", pid))->size() == fds; }));
}

TEST(SymbolSandbox, RefusesFilesSocketsProcessesAndEndlessMemory) {
  const pid_t child = fork();
  if (child == 0) {
    if (!EnterSandbox(65533, 65533).ok()) _exit(255);
    const auto map = [](size_t size, int protection, int flags) {
      return mmap(nullptr, size, protection, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    };
    const bool as_expected[] = {
        open("/dev/null", O_RDONLY) < 0,
        socket(AF_INET, SOCK_STREAM, 0) < 0,
        syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) < 0,
        map(4096, PROT_EXEC, MAP_PRIVATE) == MAP_FAILED,
        map(4096, PROT_WRITE, MAP_SHARED) == MAP_FAILED,
        map(4096, PROT_WRITE, MAP_PRIVATE) != MAP_FAILED,
        kHasShadowMemory || map(3 * kGiB, PROT_WRITE, MAP_PRIVATE) == MAP_FAILED};
    const bool* wrong = std::ranges::find(as_expected, false);
    _exit(wrong == std::end(as_expected) ? 0 : static_cast<int>(wrong - as_expected + 1));
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0) << "check " << WEXITSTATUS(status) << " failed";
}

TEST_F(SymbolHelper, EachCallerHasOneWhichEndsWithItsLastUser) {
  ASSERT_TRUE(UserBinary::Open(symbolizer_, kPlainCaller, 0, program_).ok());
  const std::vector<pid_t> first = Helpers();
  {
    Symbolizer same(kPlainCaller);
    ASSERT_TRUE(UserBinary::Open(same, kPlainCaller, 0, program_).ok());
    EXPECT_EQ(Helpers(), first);
    Symbolizer roots(kRootCaller);
    ASSERT_TRUE(UserBinary::Open(roots, kRootCaller, 0, program_).ok());
    std::set<uid_t> uids;
    for (const pid_t pid : Helpers()) uids.insert(ReadTaskStatus(pid)->uids[0]);
    EXPECT_THAT(uids, ElementsAre(65533, 65534));
  }
  EXPECT_EQ(Helpers(), first);
}

TEST_F(SymbolHelper, IsStartedAgainWhenKilled) {
  const CodeFileRef file = Add(program_);
  for (uint64_t i = 0; i < 3; ++i) {
    EXPECT_EQ(NameOf(file, middle_ + i), "middle");
    ASSERT_EQ(kill(Helpers().at(0), SIGKILL), 0);
  }
  EXPECT_THAT(notes_, IsEmpty());
}

TEST_F(SymbolHelper, TheOneForSlowNamesIsStartedAgainToo) {
  SKIP_WITHOUT_PROGRAM("objcopy");
  const CodeFileRef file = Add(WithSlowNames(temp_, program_));
  for (uint64_t i = 0; i < 3; ++i) {
    EXPECT_EQ(NameOf(file, middle_ + i), "middle");
    const std::vector<pid_t> helpers = Helpers();
    ASSERT_EQ(helpers.size(), 2);
    for (const pid_t helper : helpers) ASSERT_EQ(kill(helper, SIGKILL), 0);
  }
  EXPECT_THAT(notes_, IsEmpty());
}

TEST_F(SymbolHelper, ChainsAreUnwoundBeforeTheirNamesComeAndJudgedAfter) {
  SKIP_WITHOUT_PROGRAM("objcopy");
  const CodeFileRef file = Add(WithSlowNames(temp_, program_));
  const FindCode find_code = [&file](uint64_t offset) { return CodeAddress{file.get(), offset}; };
  const uint64_t to_main[] = {middle_, OffsetOf("main") + 1};
  const uint64_t to_outer[] = {middle_, OffsetOf("outer") + 1};
  StackSample samples[] = {
      {.user_chain = to_main, .find_code = find_code},
      {.user_chain = to_outer, .find_code = find_code},
      {.user_chain = to_main, .find_code = find_code, .cut_reason = v1::Stack::SHED},
      {.user_chain = to_outer, .find_code = find_code, .cut_reason = v1::Stack::SHED},
      {.user_chain = std::span(to_main).last(1),
       .find_code = find_code,
       .cut_reason = v1::Stack::LEAF_ONLY}};
  symbolizer_.Resolve(samples);
  for (const StackSample& sample : samples) {
    ASSERT_EQ(sample.frames.size(), sample.user_chain.size());
    for (const CodeAddress code : sample.frames) {
      EXPECT_TRUE(file->record().sites.Find(code.offset)->awaits_name);
    }
  }

  BatchBuilder builder(0, [](const v1::Batch& /*batch*/, uint64_t /*rows*/) {});
  std::vector<v1::Stack::End> ends;
  for (StackSample& sample : samples) {
    symbolizer_.AddStack(builder, sample);
    ends.push_back(sample.end);
  }
  EXPECT_THAT(ends, ElementsAre(v1::Stack::COMPLETE, v1::Stack::NO_UNWIND_RULE, v1::Stack::COMPLETE,
                                v1::Stack::SHED, v1::Stack::LEAF_ONLY));
}

TEST_F(SymbolHelper, GoIsUnwoundBeforeItsNamesCome) {
  SKIP_WITHOUT_PROGRAM("objcopy");
  const std::string program = WithSlowNames(temp_, Workload("probed_go"));
  const CodeFileRef file = Add(program);
  const FindCode find_code = [&file](uint64_t offset) { return CodeAddress{file.get(), offset}; };
  const uint64_t chain[] = {OffsetIn(program, "main.descend")};
  StackSample sample{.user_chain = chain, .find_code = find_code};
  symbolizer_.Resolve({&sample, 1});
  EXPECT_TRUE(file->record().sites.Find(chain[0])->awaits_name);
  EXPECT_EQ(NameOf(file, chain[0]), "main.descend");
}

// The helper's mapping of it then faults.
TEST_F(SymbolHelper, AFileTruncatedInUseCostsOnlyItsOwnNames) {
  const std::string copy = temp_.Copy(program_, "copy");
  const CodeFileRef file = Add(copy);
  EXPECT_EQ(NameOf(file, middle_), "middle");
  std::filesystem::resize_file(copy, 0);
  EXPECT_EQ(NameOf(file, OffsetOf("main")), "UNREADABLE_FILE");
  EXPECT_THAT(notes_, ElementsAre("unreadable_file"));
  EXPECT_EQ(NameOf(Add(program_), middle_), "middle");
}

TEST_F(SymbolHelper, GarbledFilesCostOnlyTheirOwnNames) {
  const std::string whole = Contents(program_);
  std::mt19937 random(11);
  std::set<std::string> names;
  for (int trial = 0; trial < (InGuest() ? 20 : 300); ++trial) {
    std::string bytes = whole.substr(0, trial % 5 == 0 ? random() % whole.size() : whole.size());
    for (int i = 0; i < trial && !bytes.empty(); ++i) bytes[random() % bytes.size()] = random();
    const CodeFileRef file = Add(temp_.Write(std::to_string(trial), trial == 1 ? "text" : bytes));
    names.insert(NameOf(file, middle_));
  }
  EXPECT_THAT(names, testing::IsSupersetOf({"middle", "NO_SYMBOL", "UNREADABLE_FILE"}));
  EXPECT_EQ(NameOf(Add(program_), middle_), "middle");
}

TEST_F(SymbolHelper, ADebugFileIsOpenedWithTheCallersRights) {
  const std::string debug = temp_.Copy(program_, "secret.debug", 0600);
  for (const char* name : {"first", "second"}) {
    ASSERT_EQ(
        RunProgram({"objcopy", "-S", "--add-gnu-debuglink=" + debug, program_, temp_.Path(name)})
            .status,
        0);
  }
  EXPECT_EQ(NameOf(Add(temp_.Path("first")), middle_), "NO_SYMBOL");
  ASSERT_EQ(chmod(debug.c_str(), 0644), 0);
  EXPECT_EQ(NameOf(Add(temp_.Path("second")), middle_), "middle");
}

class HostKeptIndexes : public SymbolHelper {
 protected:
  HostKeptIndexes() {
    SetSettings({.index_directory = folder_});
    std::filesystem::copy_file(program_, copy_);
  }

  // Names a thousand addresses in a session of its own. Says whether that changed the indexes,
  // which it does only if it has had to ask the helper.
  bool Learns(const Caller& caller) {
    const std::set<ino_t> before = Inodes();
    {
      Symbolizer symbolizer(caller);
      const CodeFileRef file = symbolizer.AddFile(Open(copy_).value(), copy_);
      std::vector<CodeAddress> addresses;
      for (uint64_t i = 0; i < 1000; ++i) addresses.push_back({file.get(), middle_ + i});
      symbolizer.Prefetch(addresses);
      BatchBuilder builder(0, [](const v1::Batch& batch, uint64_t /*rows*/) {
        const v1::Location& location = *batch.definitions().frames(0).locations().rbegin();
        EXPECT_EQ(batch.definitions().strings(location.function() - 1), "middle");
        EXPECT_NE(location.line(), 0);
      });
      symbolizer.AddFrame(builder, addresses.front());
      builder.AddNote("flush", "");
      builder.Flush(1);
    }
    return Inodes() != before;
  }

  std::set<ino_t> Inodes() const {
    std::set<ino_t> inodes;
    for (const std::string& name : ListDirectory(folder_).value_or(Args())) {
      struct stat facts{};
      stat((folder_ + "/" + name).c_str(), &facts);
      EXPECT_EQ(facts.st_mode & 0777, 0600);
      inodes.insert(facts.st_ino);
    }
    return inodes;
  }

  const std::string folder_ = temp_.Path("indexes");
  const std::string copy_ = temp_.Path("program");
};

TEST_F(HostKeptIndexes, OneServesOnlyItsOwnCallerAndTheVeryFile) {
  EXPECT_TRUE(Learns(kPlainCaller));
  EXPECT_FALSE(Learns(kPlainCaller));
  EXPECT_TRUE(Learns(kRootCaller));
  // The copy has the same build id.
  std::filesystem::copy_file(program_, temp_.Path("next"));
  std::filesystem::rename(temp_.Path("next"), copy_);
  EXPECT_TRUE(Learns(kRootCaller));
}

TEST_F(HostKeptIndexes, ADamagedOneIsMadeAgainAndOldOnesGo) {
  ASSERT_TRUE(Learns(kPlainCaller));
  const std::string path = folder_ + "/" + ListDirectory(folder_)->front();
  std::string bytes = Contents(path);
  bytes[bytes.size() / 2] ^= 1;
  ASSERT_TRUE(WriteFile(path, bytes).ok());
  EXPECT_TRUE(Learns(kPlainCaller));

  SetSettings({.index_directory = folder_, .symbol_cache_bytes = 256 * kKiB});
  for (uid_t uid = 65520; uid < 65526; ++uid) Learns({.uid = uid, .scope = Scope::kOwn});
  EXPECT_EQ(Inodes().size(), 4);
}

TEST_F(SymbolHelper, NamesSurviveEvictionOnBothSides) {
  SetSettings({.symbol_cache_bytes = 1});
  const CodeFileRef first = Add(program_);
  const CodeFileRef second = Add(temp_.Copy(program_, "copy"));
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(NameOf(first, middle_), "middle");
    EXPECT_EQ(NameOf(second, middle_), "middle");
  }
  EXPECT_THAT(Contents(fmt::format("/proc/{}/maps", Helpers().at(0))),
              testing::Not(HasSubstr("stack_shapes")));
}

TEST_F(SymbolHelper, AJitMapIsReadAgainAsItGrowsAndOnlyFromItsOwner) {
  const auto root = std::make_shared<const Fd>(Open(temp_.path(), O_PATH).value());
  const CodeFileRef code = symbolizer_.AddJitMap(7, kPlainCaller.uid, root);
  EXPECT_EQ(NameOf(code, 0x1004), "NO_SYMBOL");
  const std::string map = temp_.Write("tmp/perf-7.map", "1000 10 old\n");
  EXPECT_EQ(NameOf(code, 0x1004), "old");
  ASSERT_TRUE(WriteAll(Open(map, O_WRONLY | O_APPEND)->get(), "1000 20 new\n").ok());
  EXPECT_EQ(NameOf(code, 0x1004), "new");
  EXPECT_THAT(notes_, IsEmpty());
  ASSERT_EQ(chown(map.c_str(), 4242, 4242), 0);
  EXPECT_EQ(NameOf(symbolizer_.AddJitMap(7, kPlainCaller.uid, root), 0x1004), "NO_SYMBOL");
  EXPECT_THAT(notes_, ElementsAre("jit_map_ignored"));
}

TEST_F(SymbolHelper, AJitMapMayBeWrittenAnewOrReplaced) {
  const auto root = std::make_shared<const Fd>(Open(temp_.path(), O_PATH).value());
  const CodeFileRef code = symbolizer_.AddJitMap(7, kPlainCaller.uid, root);
  const std::string map = temp_.Write("tmp/perf-7.map", "1000 10 first\n2000 10 gone\n");
  EXPECT_EQ(NameOf(code, 0x1004), "first");
  ASSERT_TRUE(
      WriteAll(Open(map, O_WRONLY | O_TRUNC)->get(), "1000 10 second\n3000 10 added\n").ok());
  EXPECT_EQ(NameOf(code, 0x1004), "second");
  EXPECT_EQ(NameOf(code, 0x2004), "NO_SYMBOL");
  ASSERT_EQ(rename(temp_.Write("next", "1000 10 moved!\n3000 10 added\n").c_str(), map.c_str()), 0);
  EXPECT_EQ(NameOf(code, 0x1004), "moved!");
  ASSERT_EQ(unlink(map.c_str()), 0);
  EXPECT_EQ(NameOf(code, 0x3004), "added");
}

TEST_F(SymbolHelper, FindsALibraryByItsShortName) {
  const StatusOr<UserBinary> libc = UserBinary::Open(symbolizer_, kPlainCaller, 0, "libc");
  ASSERT_TRUE(libc.ok()) << libc.status();
  EXPECT_THAT(libc->path(), testing::EndsWith("/libc.so.6"));
  const FunctionInfo function = libc->FindFunctions("malloc")->functions.at(0);
  EXPECT_EQ(libc->FunctionAtOffset(function.file_offset + 4)->name, "malloc");
  EXPECT_TRUE(libc->FindFunctions("strlen")->functions.at(0).is_resolver);
  EXPECT_THAT(MessageOf(UserBinary::Open(symbolizer_, kPlainCaller, 0, "libnone").status()),
              HasSubstr("no library or program is named libnone"));
  EXPECT_THAT(MessageOf(UserBinary::Open(symbolizer_, kPlainCaller, 0, "/etc/passwd").status()),
              HasSubstr("not an ELF file"));
}

}  // namespace
}  // namespace tracerd::rig
