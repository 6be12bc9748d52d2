#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "daemon/tasks/task_table.h"
#include "tests/rig/rig.h"

namespace tracerd {
namespace {

const Caller kSelf{.uid = geteuid(), .gid = getegid(), .scope = Scope::kHost};
// Beyond any pid_max, so /proc knows nothing of it or of those after it.
constexpr pid_t kGone = 5'000'000;

MappingReport Code(uint64_t start, std::string_view path, Inode inode = {}) {
  return {
      .start = start, .end = start + 0x1000, .protection = PROT_EXEC, .inode = inode, .path = path};
}

std::shared_ptr<const MappedFile> MapFile(TaskTable& tasks, const std::string& path) {
  struct stat info{};
  EXPECT_EQ(stat(path.c_str(), &info), 0);
  return tasks.ResolveMapping(kGone, Code(0x1000, path, {info.st_dev, info.st_ino}), NowNs())
      .mapping.file;
}

std::string ContentOf(const MappedFile& file) {
  const StatusOr<Fd> fd = file.Open(kSelf);
  return fd.ok() ? *ReadFile(fmt::format("/proc/self/fd/{}", fd->get())) : "unreadable";
}

TEST(AddressSpace, AgreesWithAPageByPageModel) {
  constexpr uint64_t kPages = 1500;
  const auto file = std::make_shared<MappedFile>(MappedFile::kFile, "/f", Inode{});
  std::mt19937 random(3);
  AddressSpace space(1, nullptr);
  std::vector<uint64_t> offsets(kPages + 400, kNever);
  for (uint64_t round = 0; round < 2000; ++round) {
    const uint64_t start = random() % kPages;
    const uint64_t end = start + random() % (round % 100 == 99 ? 400 : 4);
    space.Map({.start = start, .end = end, .file_offset = round * 100, .file = file});
    for (uint64_t page = start; page < end; ++page) offsets[page] = round * 100 + page - start;
    for (uint64_t page = 0; page < offsets.size(); ++page) {
      const Mapping* found = space.Find(page);
      ASSERT_EQ(found ? found->FileOffset(page) : kNever, offsets[page]) << round;
    }
    ASSERT_EQ(space.size(), space.List().size());
  }
}

TEST(AddressSpace, ACopySharesWhatNeitherHasChanged) {
  const auto file = std::make_shared<MappedFile>(MappedFile::kFile, "/f", Inode{});
  AddressSpace space(1, nullptr);
  for (uint64_t page = 60'000; page > 0; --page) space.Map({page, page + 1, 0, 0, file});
  const AddressSpace snapshot = space;
  space.Map({30'000, 30'001, 7, 0, file});
  EXPECT_EQ(snapshot.Find(30'000)->file_offset, 0);
  EXPECT_EQ(space.Find(30'000)->file_offset, 7);
  // Each stored mapping holds the file once.
  EXPECT_LT(file.use_count(), 60'200);
}

TEST(AddressSpace, OneMappingAloneHoldsNoOther) {
  const auto file = std::make_shared<MappedFile>(MappedFile::kFile, "/f", Inode{});
  auto space = std::make_unique<AddressSpace>(7, nullptr);
  for (uint64_t page = 0; page < 100; ++page) space->Map({page, page + 1, page, 0, file});
  const AddressSpace part = space->WithOnly(*space->Find(50));
  EXPECT_EQ(part.lifetime(), space->lifetime());
  space.reset();
  EXPECT_EQ(part.pid(), 7);
  EXPECT_EQ(part.Find(50)->file_offset, 50);
  EXPECT_EQ(file.use_count(), 2);
}

TEST(ParseProcMaps, KeepsSpacesInPathsAndSkipsNonsense) {
  const auto reports = ParseProcMaps(
      "55d0-55e0 r-xp 00002000 fe:01 1234      /opt/my  app/run (deleted)\n"
      "nonsense\n"
      "7f00-7f10 rw-p 00000000 00:00 0 \n");
  ASSERT_EQ(reports.size(), 2);
  EXPECT_EQ(reports[0].path, "/opt/my  app/run (deleted)");
  EXPECT_EQ(reports[0].file_offset, 0x2000);
  EXPECT_EQ(reports[0].inode.number, 1234);
  EXPECT_EQ(reports[0].protection, PROT_READ | PROT_EXEC);
  EXPECT_EQ(reports[1].path, "");
}

TEST(TaskTable, AForkThatTakesItsParentsIdLeavesNoProcessWithoutThreads) {
  TaskTable tasks(kSelf, TaskTable::kCodeMappings);
  tasks.OnFork(kGone, kGone, kGone, kGone + 1);
  EXPECT_EQ(tasks.Find(kGone).pid(), kGone + 1);
  EXPECT_FALSE(tasks.HasProcess(kGone));
  EXPECT_EQ(tasks.processes(), 1);
}

// As by a JIT that takes a new address for each piece of code.
void MapAtNewAddresses(TaskTable& tasks, pid_t pid, uint64_t count,
                       const std::function<uint64_t()>& clock = NowNs, std::string_view path = "") {
  NewMapping added = tasks.ResolveMapping(pid, Code(0x10000, path), 1);
  for (uint64_t i = 0; i < count; ++i) {
    added.mapping.start = added.mapping.end + 0x1000;
    added.mapping.end = added.mapping.start + 0x1000;
    added.mapping.time_ns = clock();
    tasks.OnMapping(pid, added);
  }
}

TEST(TaskTable, ForgetsMappingsThatAreGoneAndKeepsTheOthers) {
  TaskTable tasks(kSelf, TaskTable::kCodeMappings);
  const uint64_t lifetime = tasks.Space(getpid())->lifetime();
  MapAtNewAddresses(tasks, getpid(), 20'000);
  const auto space = tasks.Space(getpid());
  EXPECT_LT(space->size(), 4200);
  EXPECT_NE(space->Find(reinterpret_cast<uintptr_t>(&MapAtNewAddresses)), nullptr);
  EXPECT_EQ(space->lifetime(), lifetime);
}

TEST(TaskTable, KeepsAMappingThatIsGoneUntilTheRecordsHaveCaughtUp) {
  const pid_t pid = getpid();
  const auto code = reinterpret_cast<uintptr_t>(&MapAtNewAddresses);
  TaskTable tasks(kSelf, TaskTable::kCodeMappings);
  tasks.OnMapping(pid, tasks.ResolveMapping(pid, Code(0x1000, "/no/unloaded"), 1));
  tasks.OnMapping(pid, tasks.ResolveMapping(pid, Code(code, "/no/replaced"), 1));
  MapAtNewAddresses(tasks, pid, 5000, [] { return 2; });
  EXPECT_NE(tasks.Space(pid)->Find(0x1000), nullptr);
  EXPECT_EQ(tasks.Space(pid)->Find(code)->file->path(), "/no/replaced");
  tasks.OnFork(pid, pid, kGone, kGone);

  const auto file = tasks.Space(pid)->Find(code)->file;
  for (const pid_t process : {pid, kGone}) {
    tasks.OnMapping(process, tasks.ResolveMapping(process, Code(0x3000, "/no/later"), NowNs()));
    EXPECT_NE(tasks.Space(process)->Find(0x3000), nullptr);
    EXPECT_EQ(tasks.Space(process)->Find(code)->file, file);
  }
  EXPECT_EQ(tasks.Space(pid)->Find(0x1000), nullptr);
  EXPECT_LT(tasks.Space(pid)->size(), 1000);
  EXPECT_NE(tasks.Space(kGone)->Find(0x1000), nullptr) << "its parent's /proc says nothing of it";
}

TEST(TaskTable, KeepsEveryMappingOfAProcessThatHasExited) {
  TaskTable tasks(kSelf, TaskTable::kCodeMappings);
  tasks.OnExec(kGone, "jit");
  MapAtNewAddresses(tasks, kGone, 70'000, [] { return 2; });
  EXPECT_EQ(tasks.Space(kGone)->size(), 70'000);
}

TEST(TaskTable, KeepsManyMappingsOfAProcessThatItCannotReadButNotWithoutEnd) {
  for (const std::string_view path : {"", "/no/plugin"}) {
    TaskTable tasks(kSelf, TaskTable::kCodeMappings);
    tasks.OnExec(kGone, "jit");
    tasks.OnMapping(kGone, tasks.ResolveMapping(kGone, Code(0x1000, "/no/program"), 1));
    MapAtNewAddresses(tasks, kGone, 20'000, NowNs, path);
    EXPECT_EQ(tasks.Space(kGone)->size(), 20'001);
    MapAtNewAddresses(tasks, kGone, 70'000, NowNs, path);
    EXPECT_LT(tasks.Space(kGone)->size(), 10'000);
    EXPECT_EQ(tasks.Space(kGone)->Find(0x1000) != nullptr, path.empty());
  }
}

TEST(TaskTable, CountsWhatOnlySnapshotsHold) {
  TaskTable tasks(kSelf, TaskTable::kCodeMappings);
  tasks.OnExec(kGone, "jit");
  MapAtNewAddresses(tasks, kGone, 3000);
  auto snapshot = tasks.Space(kGone);
  EXPECT_EQ(tasks.OutdatedBytes(), 0);
  MapAtNewAddresses(tasks, kGone, 1);
  EXPECT_THAT(tasks.OutdatedBytes(),
              testing::AllOf(testing::Gt(0), testing::Lt(snapshot->bytes() / 10)));

  const std::vector<std::function<void()>> endings = {
      [&] { MapAtNewAddresses(tasks, kGone, 3000); }, [&] { tasks.OnExec(kGone, "next"); },
      [&] {
        tasks.OnExit(kGone, 1);
        tasks.OnExit(0, 60 * kSecond);
      }};
  for (const auto& end_its_mappings : endings) {
    MapAtNewAddresses(tasks, kGone, 3000);
    snapshot = tasks.Space(kGone);
    end_its_mappings();
    EXPECT_EQ(tasks.OutdatedBytes(), snapshot->bytes());
    snapshot = nullptr;
    EXPECT_EQ(tasks.OutdatedBytes(), 0);
  }
}

TEST(TaskTable, ASnapshotKeepsWhatWasMappedThen) {
  TaskTable tasks(kSelf, TaskTable::kCodeMappings);
  tasks.OnExec(kGone, "first");
  tasks.OnMapping(kGone, tasks.ResolveMapping(kGone, Code(0x1000, "/no/a"), 1));
  const auto before = tasks.Space(kGone);
  tasks.OnFork(kGone, kGone, kGone + 1, kGone + 1);
  tasks.OnMapping(kGone, tasks.ResolveMapping(kGone, Code(0x1000, "/no/b"), 2));

  EXPECT_EQ(before->Find(0x1000)->file->path(), "/no/a");
  EXPECT_EQ(tasks.Space(kGone)->Find(0x1000)->file->path(), "/no/b");
  EXPECT_EQ(tasks.Space(kGone + 1)->Find(0x1000)->file->path(), "/no/a");
  EXPECT_EQ(tasks.Find(kGone + 1).comm(), "first");

  tasks.OnExec(kGone + 1, "second");
  EXPECT_EQ(tasks.Find(kGone + 1).comm(), "second");
  EXPECT_EQ(tasks.Space(kGone + 1)->Find(0x1000), nullptr);
}

TEST(TaskTable, ReadsALiveProcessFromProcOnlyForThoseWhoMayTraceIt) {
  const auto code = reinterpret_cast<uint64_t>(&ContentOf);
  TaskTable tasks(kSelf, TaskTable::kCodeMappings);
  EXPECT_EQ(tasks.Find(getpid()).comm(), "unit_tests");
  ASSERT_NE(tasks.Space(getpid())->Find(code), nullptr);
  EXPECT_TRUE(tasks.Space(getpid())->Find(code)->file->Open(kSelf).ok());

  const Caller stranger{.uid = geteuid() + 1, .scope = Scope::kOwn};
  TaskTable hidden(stranger, TaskTable::kCodeMappings);
  EXPECT_EQ(hidden.Find(getpid()).comm(), "");
  EXPECT_EQ(hidden.Space(getpid())->Find(code), nullptr);
}

TEST(TaskTable, StaysBoundedUnderChurnWithOrWithoutExitRecords) {
  for (const bool exits : {true, false}) {
    TaskTable tasks(kSelf);
    for (pid_t pid = kGone; pid < kGone + 100'000; ++pid) {
      tasks.OnFork(getpid(), getpid(), pid, pid);
      if (exits) tasks.OnExit(pid, NowNs());
    }
    EXPECT_LT(tasks.threads(), exits ? 5000 : 25'000);
    EXPECT_LE(tasks.processes(), tasks.threads());
    EXPECT_EQ(tasks.Find(kGone + 99'999).comm(), "unit_tests");
  }
}

TEST(MappedFile, IsTheFileThatWasMappedAndNeverItsReplacement) {
  const rig::TempDir temp;
  TaskTable tasks(kSelf, TaskTable::kCodeMappings);
  const std::string path = temp.Write("program", "old");
  const auto old_file = MapFile(tasks, path);
  EXPECT_EQ(MapFile(tasks, path), old_file);

  ASSERT_EQ(rename(temp.Write("next", "new").c_str(), path.c_str()), 0);
  const auto new_file = MapFile(tasks, path);
  EXPECT_EQ(ContentOf(*old_file), "old");
  EXPECT_EQ(ContentOf(*new_file), "new");

  temp.Write("program", "written over");
  EXPECT_EQ(ContentOf(*new_file), "unreadable");
  EXPECT_EQ(ContentOf(*MapFile(tasks, path)), "written over");

  const auto too_late = tasks.ResolveMapping(kGone, Code(0x1000, path, {1, 2}), NowNs());
  EXPECT_EQ(ContentOf(*too_late.mapping.file), "unreadable");
}

TEST(MappedFile, OnlySoManyAreHeldOpen) {
  const rig::TempDir temp;
  TaskTable tasks(kSelf, TaskTable::kCodeMappings);
  const size_t fds_before = ListDirectory("/proc/self/fd")->size();
  std::vector<std::shared_ptr<const MappedFile>> files;
  for (int i = 0; i < 500; ++i) files.push_back(MapFile(tasks, temp.Write(std::to_string(i), "x")));
  EXPECT_EQ(ListDirectory("/proc/self/fd")->size(), fds_before + MappedFiles::kMaxHeld);
  EXPECT_EQ(ContentOf(*files.front()), "x");
}

}  // namespace
}  // namespace tracerd
