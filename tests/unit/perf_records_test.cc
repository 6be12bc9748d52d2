#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "daemon/kernel/perf/perf_ring.h"
#include "daemon/kernel/perf/side_band.h"
#include "daemon/source/cpu_merge.h"
#include "daemon/sources/samples/blocked_threads.h"
#include "daemon/sources/samples/sample_writer.h"

namespace tracerd::sources::samples {
namespace {

using testing::ElementsAre;
using testing::Pair;

class Cpus {
 public:
  explicit Cpus(size_t count) : queues_(count) {}
  void Write(size_t cpu, uint64_t time_ns) { queues_[cpu].push_back(time_ns); }

  // Each as (time, late).
  std::vector<std::pair<uint64_t, bool>> Drain(uint64_t watermark_ns) {
    std::vector<std::pair<uint64_t, bool>> taken;
    merge.Run(
        queues_.size(), watermark_ns,
        [&](size_t cpu) { return queues_[cpu].empty() ? kNever : queues_[cpu].front(); },
        [&](size_t cpu, bool late) {
          taken.emplace_back(queues_[cpu].front(), late);
          queues_[cpu].pop_front();
        });
    return taken;
  }

  CpuMerge merge;

 private:
  std::vector<std::deque<uint64_t>> queues_;
};

TEST(CpuMerge, ARecordWaitsForAnOlderOneOnAnotherCpu) {
  Cpus cpus(2);
  cpus.Write(1, 120);
  EXPECT_THAT(cpus.Drain(100), ElementsAre());
  cpus.Write(0, 110);
  EXPECT_THAT(cpus.Drain(200), ElementsAre(Pair(110, false), Pair(120, false)));
  EXPECT_EQ(cpus.merge.watermark_ns(), 200);
}

TEST(CpuMerge, AStragglerIsFlaggedAndKeepsItsTime) {
  Cpus cpus(2);
  cpus.Write(1, 90);
  cpus.Drain(100);
  cpus.Write(0, 80);
  cpus.Write(1, 150);
  EXPECT_THAT(cpus.Drain(kNever), ElementsAre(Pair(80, true), Pair(150, false)));
  EXPECT_EQ(cpus.merge.watermark_ns(), 150);
}

TEST(CpuMerge, AnyInputsComeOutSorted) {
  std::mt19937 random(1);
  for (const size_t count : {1, 2, 7, 256}) {
    Cpus cpus(count);
    std::vector<std::pair<uint64_t, bool>> expected;
    for (uint64_t time_ns = 1; expected.size() < 2000; time_ns += random() % 3) {
      cpus.Write(random() % count, time_ns);
      expected.emplace_back(time_ns, false);
    }
    std::vector<std::pair<uint64_t, bool>> taken;
    for (uint64_t watermark_ns = 0; watermark_ns < 5000; watermark_ns += random() % 300) {
      for (const auto& record : cpus.Drain(watermark_ns)) taken.push_back(record);
    }
    EXPECT_EQ(taken, expected) << count;
  }
}

class Record {
 public:
  Record(uint32_t type, uint16_t misc) : header_{type, misc, 0} {}
  Record& Words(std::initializer_list<uint64_t> words) {
    words_.insert(words_.end(), words);
    return *this;
  }
  Record& Halves(uint32_t low, uint32_t high) { return Words({low | uint64_t{high} << 32}); }
  Record& Text(std::string_view text) {
    const size_t at = words_.size();
    words_.resize(at + text.size() / 8 + 1);
    text.copy(reinterpret_cast<char*>(&words_[at]), text.size());
    return *this;
  }
  PerfRecord Done() {
    header_.size = words_.size() * 8;
    words_[0] = std::bit_cast<uint64_t>(header_);
    return words_;
  }

 private:
  perf_event_header header_;
  std::vector<uint64_t> words_{0};
};

perf_event_attr AttrWithEveryField() {
  perf_event_attr attr{};
  attr.sample_type = (PERF_SAMPLE_MAX - 1) & ~kUnparsedSampleFields & ~PERF_SAMPLE_WEIGHT;
  attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_LOST | PERF_FORMAT_TOTAL_TIME_ENABLED;
  attr.sample_regs_user = 0b101;
  attr.sample_regs_intr = 0b1;
  return attr;
}

Record SampleWithEveryField() {
  Record record(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL | PERF_RECORD_MISC_EXACT_IP);
  record.Words({77, 0x1000}).Halves(10, 11).Words({500, 0x2000, 77, 78}).Halves(3, 0).Words({9});
  record.Words({2, 1000, 5, 0, 6, 0});
  record.Words({5, PERF_CONTEXT_KERNEL, 0xa, 0xb, PERF_CONTEXT_USER, 0xc});
  record.Halves(12, 0x64636261).Text("efghijk");
  record.Words({PERF_SAMPLE_REGS_ABI_64, 21, 22});
  record.Words({16}).Text("stack bytes").Words({5});
  record.Words({31, 32, 33, PERF_SAMPLE_REGS_ABI_64, 34, 35, 36, 4096, 8192});
  return record;
}

TEST(ParseSample, ReadsEveryField) {
  Record record = SampleWithEveryField();
  PerfSample s;
  ASSERT_TRUE(ParseSample(AttrWithEveryField(), record.Done(), s));
  EXPECT_TRUE(s.in_kernel);
  EXPECT_EQ(std::tuple(s.ip, s.pid, s.tid, s.time_ns, s.address, s.cpu, s.period),
            std::tuple(0x1000, 10, 11, 500, 0x2000, 3, 9));
  EXPECT_EQ(s.read.size(), 6);
  EXPECT_EQ(std::vector(s.kernel_chain.begin(), s.kernel_chain.end()),
            (std::vector<uint64_t>{0xa, 0xb}));
  EXPECT_EQ(std::tuple(s.user_chain.size(), s.user_chain[0]), std::tuple(1, 0xc));
  EXPECT_EQ(s.raw, std::string_view("abcdefghijk\0", 12));
  EXPECT_EQ(std::tuple(s.user_registers.size(), s.user_registers[1]), std::tuple(2, 22));
  EXPECT_EQ(s.user_stack, "stack");
  EXPECT_EQ(
      std::tuple(s.weight, s.data_source, s.interrupt_registers[0], s.physical_address, s.cgroup),
      std::tuple(31, 32, 34, 35, 36));
}

TEST(ParseSample, RefusesEveryCutAndStaysInsideAGarbledRecord) {
  Record record = SampleWithEveryField();
  const PerfRecord whole = record.Done();
  PerfSample sample;
  for (size_t words = 0; words < whole.size(); ++words) {
    EXPECT_FALSE(ParseSample(AttrWithEveryField(), whole.first(words), sample)) << words;
  }
  std::mt19937_64 random(2);
  for (int round = 0; round < 5000; ++round) {
    std::vector<uint64_t> garbled(whole.begin(), whole.end());
    garbled[random() % garbled.size()] = random() >> random() % 64;
    if (!ParseSample(AttrWithEveryField(), garbled, sample)) continue;
    const size_t viewed = sample.raw.size() + sample.user_stack.size() + sample.read.size_bytes() +
                          sample.kernel_chain.size_bytes() + sample.user_chain.size_bytes();
    ASSERT_LT(viewed, whole.size_bytes());
  }
}

// Beyond any pid_max, so /proc knows nothing of them.
constexpr pid_t kParent = 5'000'001;
constexpr pid_t kChild = 5'000'002;

TEST(SideBand, AppliesTwoCpusRecordsInTimeOrder) {
  const Caller root{.uid = 0, .scope = Scope::kHost};
  TaskTable tasks(root, TaskTable::kCodeMappings);
  SideBand side_band(tasks);
  side_band.Add(Record(PERF_RECORD_FORK, 0)
                    .Halves(kChild, kParent)
                    .Halves(kChild, kParent)
                    .Words({30, 30})
                    .Done());
  side_band.Add(Record(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC)
                    .Halves(kParent, kParent)
                    .Text("x) S 1\n")
                    .Words({10})
                    .Done());
  side_band.Add(Record(PERF_RECORD_MMAP2, 0)
                    .Halves(kParent, kParent)
                    .Words({0x1000, 0x2000, 0x500})
                    .Halves(8, 1)
                    .Words({42, 0})
                    .Halves(5, 2)
                    .Text("/no/such lib (deleted)")
                    .Words({20})
                    .Done());
  while (side_band.size() != 0) side_band.ApplyNext();

  EXPECT_EQ(tasks.Find(kChild).comm(), "x) S 1\n");
  const Mapping* mapping = tasks.Space(kChild)->Find(0x1100);
  ASSERT_NE(mapping, nullptr);
  EXPECT_EQ(mapping->file->path(), "/no/such lib");
  EXPECT_EQ(mapping->FileOffset(0x1100), 0x600);
}

// As after a pause of the daemon, on a host whose tasks kept moving between CPUs.
TEST(SideBand, MergesFullRingsAndKeepsTheOrderOfEqualTimes) {
  constexpr uint64_t kRings = 16;
  constexpr uint64_t kPerRing = 8'000;
  const Caller root{.uid = 0, .scope = Scope::kHost};
  TaskTable tasks(root, TaskTable::kNoMappings);
  SideBand side_band(tasks);
  for (uint64_t ring = 0; ring < kRings; ++ring) {
    for (uint64_t time_ns = 0; time_ns < kPerRing; ++time_ns) {
      side_band.Add(Record(PERF_RECORD_COMM, 0)
                        .Halves(kParent, kParent)
                        .Text(std::to_string(time_ns * kRings + ring))
                        .Words({time_ns})
                        .Done());
    }
  }
  ASSERT_EQ(side_band.size(), kRings * kPerRing);
  for (uint64_t i = 0; side_band.size() != 0; ++i) {
    ASSERT_EQ(side_band.ApplyNext().comm, std::to_string(i));
  }
}

TEST(SideBand, KnowsOfAnExitUntilTheLastForThatTidIsApplied) {
  const Caller root{.uid = 0, .scope = Scope::kHost};
  TaskTable tasks(root, TaskTable::kNoMappings);
  SideBand side_band(tasks);
  for (const uint64_t time_ns : {20, 10}) {
    side_band.Add(Record(PERF_RECORD_EXIT, 0)
                      .Halves(kChild, kParent)
                      .Halves(kChild, kParent)
                      .Words({time_ns, time_ns})
                      .Done());
  }
  EXPECT_FALSE(side_band.HasExitOf(kParent));
  side_band.ApplyNext();
  EXPECT_TRUE(side_band.HasExitOf(kChild));
  side_band.ApplyNext();
  EXPECT_FALSE(side_band.HasExitOf(kChild));
}

SampleRow RowAt(uint64_t time_ns, std::string_view stack, pid_t tid = 7) {
  return {.sample = {.time_ns = time_ns, .pid = tid, .tid = tid, .user_stack = stack}};
}

std::vector<std::unique_ptr<Parcel>> CloseAndTakeAll(SampleQueue& queue) {
  queue.Close(1'000'000);
  std::vector<std::unique_ptr<Parcel>> parcels;
  while (auto parcel = queue.Take()) parcels.push_back(std::move(parcel));
  return parcels;
}

TEST(SampleQueue, CutsStacksAndThenDropsSamplesAndCountsBoth) {
  constexpr uint64_t kProduced = 5000;
  const std::string stack(60'000, 's');
  SampleQueue queue(4 * kMiB);
  for (uint64_t i = 0; i < kProduced; ++i) queue.Add(RowAt(i, stack));

  uint64_t whole = 0, shed = 0, lost = 0, bytes = 0;
  for (const auto& parcel : CloseAndTakeAll(queue)) {
    bytes += parcel->bytes;
    for (const SampleRow& row : parcel->rows) {
      EXPECT_EQ(row.sample.time_ns, whole + shed);
      EXPECT_EQ(row.quirks.shed, row.sample.user_stack != stack);
      ASSERT_TRUE(row.quirks.shed || shed == 0);
      ++(row.quirks.shed ? shed : whole);
    }
    for (const Parcel::Loss& loss : parcel->losses) lost += *loss.count;
  }
  EXPECT_EQ(whole, 3 * kMiB / (stack.size() + sizeof(SampleRow)) + 1);
  EXPECT_GT(shed, 1000);
  EXPECT_EQ(lost, queue.dropped());
  EXPECT_EQ(whole + shed + lost, kProduced);
  EXPECT_LT(bytes, 4 * kMiB + 1024);
}

TEST(StackWorker, VeryManyDistinctStacksArriveWholeInBoundedBatches) {
  constexpr uint64_t kStacks = 200'000;
  uint64_t rows = 0, stacks = 0, largest_bytes = 0;
  BatchBuilder builder(0, [&](const v1::Batch& batch, uint64_t batch_rows) {
    rows += batch_rows;
    stacks += batch.definitions().stacks_size();
    largest_bytes = std::max(largest_bytes, batch.ByteSizeLong());
  });
  const Caller caller;
  const Target target;
  Quotas quotas;
  v1::Grant grant;
  sources::samples::SampleWriter writer(builder, "cpu-clock", "ns", false);
  StackWorker worker({caller, v1::SessionSpec::default_instance(),
                      v1::SourceSpec::default_instance(), target, quotas, builder, grant},
                     {.unwind = StackOptions::kFramePointers}, writer, kGiB);
  ASSERT_EQ(worker.Start(), OkStatus());
  const auto space = std::make_shared<AddressSpace>(7, nullptr);
  for (uint64_t address = 1; address <= kStacks; ++address) {
    worker.queue().Add(
        {.sample = {.time_ns = address, .user_chain = {&address, 1}}, .space = space});
  }
  worker.Finish(kStacks);
  EXPECT_EQ(rows, kStacks);
  EXPECT_EQ(stacks, kStacks);
  EXPECT_LT(largest_bytes, kMiB);
}

// As a process does that makes 4,000 mappings after each exec.
void RunAProgramWithManyMappings(TaskTable& tasks, pid_t pid) {
  tasks.OnExec(pid, "jit");
  NewMapping added = tasks.ResolveMapping(pid, {}, 1);
  for (uint64_t i = 0; i < 4000; ++i) {
    added.mapping.start = i * 2;
    added.mapping.end = i * 2 + 1;
    tasks.OnMapping(pid, added);
  }
}

TEST(SampleQueue, DropsSamplesWhileEarlierOnesHoldTooManyOutdatedMappings) {
  const Caller caller;
  TaskTable tasks(caller, TaskTable::kCodeMappings);
  SampleQueue queue(4 * kMiB);
  for (uint64_t i = 0; i < 80; ++i) {
    RunAProgramWithManyMappings(tasks, 7);
    queue.AddWithMappings(RowAt(i, ""), tasks);
  }
  EXPECT_LT(tasks.OutdatedBytes(), 17 * kMiB);
  const uint64_t dropped = queue.dropped();
  EXPECT_GT(dropped, 0);
  queue.Send(80);
  std::unique_ptr<Parcel> parcel = queue.Take();
  EXPECT_EQ(parcel->rows.size() + dropped, 80);
  EXPECT_EQ(parcel->losses.at(0).count, dropped);

  queue.Recycle(std::move(parcel));
  queue.AddWithMappings(RowAt(81, ""), tasks);
  EXPECT_EQ(queue.dropped(), dropped);
}

TEST(BlockedThreads, AWaitHoldsNoOutdatedMappings) {
  const Caller caller;
  TaskTable tasks(caller, TaskTable::kCodeMappings);
  SampleQueue queue(4 * kMiB);
  BlockedThreads blocked(queue, tasks, kMiB);
  RunAProgramWithManyMappings(tasks, 7);
  blocked.OnSwitchOutSample(RowAt(100, "sleeps"));
  tasks.OnMapping(7, tasks.ResolveMapping(7, {.start = 0x10000, .end = 0x20000}, 200));
  EXPECT_EQ(tasks.OutdatedBytes(), 0);
  blocked.EndAll(300);
  EXPECT_EQ(CloseAndTakeAll(queue).at(0)->rows.at(0).space->size(), 4001);
}

TEST(SampleQueue, AnErrandHoldsUpUnwindingAheadOnlyUntilTheQueueFills) {
  SampleQueue queue(4 * kMiB);
  queue.AddErrand([](SampleStacks& /*stacks*/) {});
  queue.SendEarly(0);
  EXPECT_EQ(queue.TakeIfReady(), nullptr);
  const std::string stack(32 * kKiB, 'x');
  for (uint64_t i = 0; i < 32; ++i) queue.Add(RowAt(i, stack));
  const std::unique_ptr<Parcel> parcel = queue.TakeIfReady();
  ASSERT_NE(parcel, nullptr);
  EXPECT_EQ(parcel->errands.size(), 1);
}

TEST(BlockedThreads, WeighsWaitsAndLeavesOutPreemption) {
  const Caller caller;
  TaskTable tasks(caller);
  SampleQueue queue(4 * kMiB);
  BlockedThreads blocked(queue, tasks, kMiB);
  blocked.OnSwitchOutSample(RowAt(100, "sleeps"));
  blocked.OnSwitch({.time_ns = 101, .tid = 7, .out = true});
  blocked.OnSwitch({.time_ns = 400, .tid = 7});
  blocked.OnSwitchOutSample(RowAt(500, "is preempted"));
  blocked.OnSwitch({.time_ns = 501, .tid = 7, .out = true, .preempted = true});
  blocked.OnSwitch({.time_ns = 600, .tid = 7});
  blocked.OnSwitchOutSample(RowAt(700, "its return is lost"));
  blocked.OnSwitchOutSample(RowAt(800, "never wakes"));
  blocked.OnSwitchOutSample(RowAt(850, "is next seen in an exec", 8));
  blocked.OnExec(8, 900);
  blocked.EndAll(1000);

  const auto parcels = CloseAndTakeAll(queue);
  std::vector<std::pair<std::string_view, uint64_t>> waits;
  for (const SampleRow& row : parcels.at(0)->rows) {
    waits.emplace_back(row.sample.user_stack, row.sample.period);
  }
  EXPECT_THAT(waits, ElementsAre(Pair("sleeps", 300), Pair("never wakes", 200)));
  EXPECT_EQ(parcels[0]->losses.at(0).count, 2);
}

}  // namespace
}  // namespace tracerd::sources::samples
