// When samples of managed runtimes cannot wait, and when a pid has come to mean another program.
#include "daemon/stacks/runtimes/young_processes.h"

#include <gtest/gtest.h>

namespace tracerd {
namespace {

// Above the kernel's highest, so that /proc has nothing to say of it.
constexpr pid_t kPid = 1 << 23;
constexpr uint64_t kBornNs = 100 * kSecond;

class YoungProcessesTest : public testing::Test {
 protected:
  void Map(const std::string& path) {
    const NewMapping added{
        {.start = 0x1000,
         .end = 0x2000,
         .file = std::make_shared<MappedFile>(MappedFile::kFile, path, Inode())}};
    tasks_.OnMapping(kPid, added);
    young_.OnChange(
        {.kind = TaskChange::kMapping, .time_ns = kBornNs, .pid = kPid, .mapping = added}, tasks_);
  }
  void Apply(TaskChange::Kind kind, uint64_t time_ns) {
    young_.OnChange({kind, time_ns, kPid, kPid}, tasks_);
  }

  const Caller caller_{};
  TaskTable tasks_{caller_, TaskTable::kCodeMappings};
  YoungProcesses young_;
};

TEST_F(YoungProcessesTest, NativeProgramsAndOldOnesAreInNoHurry) {
  Map("/usr/lib/libc.so.6");
  young_.OnQuestions(kPid, kBornNs - 60 * kSecond, kBornNs);
  EXPECT_EQ(young_.PatienceNs(kBornNs), kNever);
}

TEST_F(YoungProcessesTest, PatienceGrowsWithAgeAndOnceQuestionsStop) {
  Map("/usr/lib/libnode.so.108");
  EXPECT_EQ(young_.PatienceNs(kBornNs + kMillisecond), 4 * kMillisecond);
  EXPECT_EQ(young_.PatienceNs(kBornNs + 2 * kSecond), 80 * kMillisecond);
  young_.OnQuestions(kPid, kBornNs, kBornNs + 2 * kSecond);
  EXPECT_EQ(young_.PatienceNs(kBornNs + 2 * kSecond), 20 * kMillisecond);
  EXPECT_EQ(young_.PatienceNs(kBornNs + 21 * kSecond), kNever);
}

TEST_F(YoungProcessesTest, AForkedWorkerIsYoungWhenItsParentHasGone) {
  Map("/usr/lib/libnode.so.108");
  Apply(TaskChange::kExit, kBornNs);
  EXPECT_EQ(young_.PatienceNs(kBornNs), kNever);
  tasks_.OnFork(kPid, kPid, kPid + 1, kPid + 1);
  young_.OnChange({TaskChange::kFork, kBornNs, kPid + 1, kPid + 1, kPid, kPid}, tasks_);
  EXPECT_EQ(young_.PatienceNs(kBornNs), 4 * kMillisecond);
}

TEST_F(YoungProcessesTest, AnExecEndsWhatEarlierSamplesSaw) {
  Apply(TaskChange::kExec, kBornNs);
  for (pid_t other = 1; other <= 8192; ++other) {
    young_.OnChange({TaskChange::kExec, kBornNs, other, other}, tasks_);
  }
  EXPECT_TRUE(young_.StartedSince(kPid, kBornNs - 1));
  EXPECT_FALSE(young_.StartedSince(kPid, kBornNs + 1));
  EXPECT_FALSE(young_.StartedSince(kPid + 1, 0));
}

}  // namespace
}  // namespace tracerd
