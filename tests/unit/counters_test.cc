#include <sched.h>
#include <sys/mman.h>

#include <random>

#include "client/reports/counters/counter_formats.h"
#include "daemon/host/cpus.h"
#include "daemon/sources/counters/counter_set.h"
#include "lib/analysis/counter_table.h"
#include "lib/stream/schema.h"
#include "tests/rig/rig.h"

namespace tracerd::sources::counters {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

TEST(CounterReading, SaysHowItWasCounted) {
  EXPECT_EQ(CounterReading::Scaled(0, 100, 0).status(), CounterStatus::kNotCounted);
  EXPECT_EQ(CounterReading::Scaled(0, 0, 0).status(), CounterStatus::kCounted);
  EXPECT_EQ(CounterReading::Scaled(7, 100, 100).status(), CounterStatus::kCounted);
  const auto scaled = CounterReading::Scaled(1000, 400, 100);
  EXPECT_EQ(scaled.status(), CounterStatus::kScaled);
  EXPECT_EQ(scaled.value, 4000);
  EXPECT_DOUBLE_EQ(scaled.coverage(), 0.25);
}

TEST(CounterReading, HugeValuesDoNotOverflow) {
  constexpr uint64_t kHuge = uint64_t{1} << 63;
  EXPECT_EQ(CounterReading::Scaled(kHuge - 1, kHuge, kHuge).value, kHuge - 1);
  EXPECT_EQ(CounterReading::Scaled(kHuge, 3'000'000'000, 2'000'000'000).value, kHuge + kHuge / 2);
  EXPECT_EQ(CounterReading::Scaled(kHuge, 1000, 1).value, UINT64_MAX);
}

TEST(CounterReading, TimeOnOtherCpusIsNotScaledUp) {
  EXPECT_EQ(ScaleOnOneCpu({500, 9000, 3000}, 3000).value, 500);
  EXPECT_EQ(ScaleOnOneCpu({500, 9000, 3000}, 3000).status(), CounterStatus::kCounted);
  EXPECT_EQ(ScaleOnOneCpu({500, 9000, 1500}, 3000).value, 1000);
  EXPECT_EQ(ScaleOnOneCpu({0, 9000, 0}, 0).status(), CounterStatus::kNotCounted);
}

TEST(CounterReading, KindsOfCoreAreSummedAndNotScaledApart) {
  const KernelCount lanes[] = {{900, 10'000, 7'500}, {100, 10'002, 2'500}};
  const KernelCount joined = JoinCoreKinds(lanes);
  const auto reading = CounterReading::Scaled(joined.raw, joined.enabled_ns, joined.running_ns);
  EXPECT_EQ(reading.value, 1000);
  EXPECT_EQ(reading.status(), CounterStatus::kCounted);
}

// Two core PMUs of one CPU each, which are really the software PMU, so the kernel does count.
TEST(HostCounterSet, AHybridFixtureIsSummedOverItsKindsOfCore) {
  const std::vector<uint32_t> cpus = OnlineCpus();
  SKIP_IF(cpus.size() < 2, "needs two CPUs");
  SKIP_IF(geteuid() != 0, "needs root");
  rig::TempDir sysfs;
  for (const size_t i : {0, 1}) {
    const std::string pmu = i == 0 ? "cpu_core" : "cpu_atom";
    sysfs.Write(pmu + "/type", std::to_string(PERF_TYPE_SOFTWARE));
    sysfs.Write(pmu + "/cpus", std::to_string(cpus[i]));
    sysfs.Write(pmu + "/events/touches", fmt::format("config={}", int{PERF_COUNT_SW_PAGE_FAULTS}));
  }
  auto plan = CounterPlan::Make(
      *ResolveEvents({.scope = Scope::kHost}, "touches", {.pmu_directory = sysfs.path()}));
  ASSERT_EQ(plan.lanes.size(), 2);

  std::vector<CounterReading> readings(1);
  std::thread([&] {
    for (const uint32_t cpu : {cpus[0], cpus[1]}) {
      cpu_set_t mask{};
      CPU_SET(cpu, &mask);
      ASSERT_EQ(sched_setaffinity(0, sizeof(mask), &mask), 0);
      auto set = CounterSet::Open(plan, {.tid = 0, .cpu = static_cast<int>(cpu)});
      ASSERT_TRUE(set.ok() && set->Switch(true).ok());
      const size_t size = 1000 * getpagesize();
      void* pages = mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      madvise(pages, size, MADV_NOHUGEPAGE);
      memset(pages, 1, size);
      EXPECT_TRUE(set->Collect(readings));
      munmap(pages, size);
    }
  }).join();
  EXPECT_GE(readings[0].value, 2000);
  EXPECT_LT(readings[0].value, 3000);
}

class CounterFoldTest : public testing::Test {
 protected:
  void Add(size_t stream, uint64_t index, std::string_view event, CounterReading reading) {
    v1::Schema schema = MakeSchema(
        "counter", event, {{"value"}, {"raw"}, {"enabled_ns"}, {"running_ns"}, {"elapsed_ns"}});
    SetProperty(schema.mutable_properties(), "index", index);
    StreamInfo& info = infos_[stream];
    info.index = stream;
    streams_[stream] = &info;
    const uint64_t cells[] = {
        0, 1, reading.value, reading.raw, reading.enabled_ns, reading.running_ns, 2000};
    fold_.Add({Segment(info, 0), RowSchema(schema), cells, 1, 0, 1});
  }
  void Count(size_t stream, uint64_t index, std::string_view event, uint64_t value) {
    Add(stream, index, event, CounterReading::Scaled(value, 10, 10));
  }
  std::string Text(std::vector<CounterLine> lines, bool compares_hosts = false) {
    DeriveFigures(lines, false);
    Output out;
    ResultWriter result(out, Format::kText, CounterShape());
    WriteCounters({lines, streams_, std::nullopt, compares_hosts}, result);
    return std::string(out.contents());
  }

  std::map<size_t, StreamInfo> infos_;
  std::map<size_t, const StreamInfo*> streams_;
  CounterFold fold_;
};

TEST_F(CounterFoldTest, TotalsNeverFall) {
  std::mt19937_64 random(1);
  uint64_t last = 0;
  for (int i = 0; i < 500; ++i) {
    const uint64_t enabled_ns = 1 + random() % 1000;
    const uint64_t raw = random() >> (i < 400 ? 30 : 1);
    Add(0, 0, "cycles", CounterReading::Scaled(raw, enabled_ns, random() % (enabled_ns + 1)));
    const uint64_t total = fold_.totals().begin()->second.reading.value;
    ASSERT_GE(total, last);
    last = total;
  }
  EXPECT_EQ(last, UINT64_MAX);
}

TEST_F(CounterFoldTest, FiguresAreDerivedOnlyFromMatchingInputsThatWereCounted) {
  Count(0, 0, "task-clock", 1000);
  Count(0, 1, "cpu-cycles:u", 4000);
  Count(0, 2, "instructions:up", 6000);
  Count(0, 3, "instructions:k", 6000);
  Count(0, 4, "branches", 200);
  Add(0, 5, "branch-misses", CounterReading::Scaled(5, 100, 50));
  Add(0, 6, "cache-references", CounterReading::Scaled(0, 100, 0));
  Count(0, 7, "cache-misses", 5);
  Count(0, 8, "LLC-loads", 50);
  Count(0, 9, "LLC-load-misses", 5);
  std::vector<CounterLine> lines = ListCounterLines(fold_);
  DeriveFigures(lines, false);
  std::map<std::string, double> figures;
  for (const CounterLine& line : lines) {
    if (line.derived) EXPECT_TRUE(figures.emplace(line.derived->name, line.derived->value).second);
  }
  const std::map<std::string, double> expected = {
      {"cpus_used", 0.5}, {"ipc", 1.5}, {"branch_miss_rate", 0.05}, {"llc_load_miss_rate", 0.1}};
  EXPECT_EQ(figures, expected);

  const std::string text = Text(lines);
  EXPECT_THAT(text, ContainsRegex("10 +branch-misses +5.00% of branches +.scaled: counted 50.0%"));
  EXPECT_THAT(text, ContainsRegex("not counted +cache-references"));
}

TEST_F(CounterFoldTest, RepeatsGiveTheMeanAndTheSpread) {
  for (const size_t run : {0, 1, 2}) Count(run, 0, "cs", 90 + 10 * run);
  Add(3, 0, "cs", CounterReading::Scaled(0, 10, 0));
  const auto lines = AverageCounterLines(fold_);
  ASSERT_EQ(lines.size(), 1);
  EXPECT_EQ(lines[0].total.reading.value, 100);
  EXPECT_EQ(lines[0].spread->runs, 3);
  EXPECT_DOUBLE_EQ(lines[0].spread->deviation, 10);
  EXPECT_THAT(Text(lines), HasSubstr("+- 5.77%"));
}

TEST_F(CounterFoldTest, TheSpreadOfRareEventsIsNotLostToRounding) {
  for (const size_t run : {0, 1, 2}) Count(run, 0, "major-faults", run == 0 ? 1 : 0);
  EXPECT_THAT(Text(AverageCounterLines(fold_)), HasSubstr("major-faults  +- 100.00%"));
}

TEST_F(CounterFoldTest, HostsAreLabelledAndComparedWithTheMedian) {
  for (const size_t host : {0, 1, 2}) {
    Count(host, 0, "cs", host == 2 ? 900 : 100);
    infos_[host].host = fmt::format("web{}", host);
  }
  EXPECT_THAT(Text(ListCounterLines(fold_), true),
              ContainsRegex("web2 +900 +cs +9.00x the median"));
}

}  // namespace
}  // namespace tracerd::sources::counters
