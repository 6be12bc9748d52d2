// The PMU's side of memory sampling, on sysfs fixtures and built records.
#include <sys/mman.h>

#include "client/reports/selection.h"
#include "daemon/sources/memory/memory_doctor.h"
#include "daemon/sources/memory/memory_rows.h"
#include "lib/analysis/memory/memory_sample.h"
#include "tests/rig/rig.h"
#include "tests/support/event_story.h"

namespace tracerd::sources::memory {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Caller kHostCaller{.uid = 0, .scope = Scope::kHost};
const Caller kOwnCaller{.scope = Scope::kOwn};
constexpr uint64_t kMemoryFields = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR |
                                   PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;

v1::MemorySpec Spec(std::string method, std::string event, uint64_t period = 0,
                    uint32_t frequency = 0) {
  v1::MemorySpec spec;
  spec.set_method(std::move(method));
  if (!event.empty()) spec.add_events(std::move(event));
  spec.set_period(period);
  spec.set_frequency(frequency);
  return spec;
}

class MemoryPlanTest : public testing::Test {
 protected:
  void AddIntelPmu(const std::string& name, const std::string& type, bool has_leader) {
    sysfs_.Write(name + "/type", type);
    sysfs_.Write(name + "/format/event", "config:0-7\n");
    sysfs_.Write(name + "/format/umask", "config:8-15\n");
    sysfs_.Write(name + "/format/ldlat", "config1:0-15\n");
    sysfs_.Write(name + "/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n");
    sysfs_.Write(name + "/events/mem-stores", "event=0xd0,umask=0x82\n");
    if (has_leader) sysfs_.Write(name + "/events/mem-loads-aux", "event=0x03,umask=0x82\n");
  }

  StatusOr<MemoryPlan> Plan(const v1::MemorySpec& spec = {}, const Caller& caller = kHostCaller) {
    return PlanPmu(caller, spec, {.pmu_directory = sysfs_.path()}, kernel_);
  }

  // "TYPE:CONFIG", after "+" for a member of a group.
  static std::vector<std::string> Outline(const MemoryPlan& plan) {
    std::vector<std::string> lines;
    for (const PerfEventRequest& event : plan.events) {
      lines.push_back(fmt::format("{}{}:{:#x}", event.joins_group ? "+" : "", event.attr.type,
                                  event.attr.config));
    }
    return lines;
  }

  rig::TempDir sysfs_;
  std::string kernel_ = "6.1.0-28-amd64";
};

TEST_F(MemoryPlanTest, IntelGetsPreciseLoadsAndStores) {
  AddIntelPmu("cpu", "4", false);
  const MemoryPlan plan = Plan(Spec("pmu", "", 16)).value();
  ASSERT_THAT(Outline(plan), ElementsAre("4:0x1cd", "4:0x82d0"));
  EXPECT_EQ(plan.events[0].attr.config1, 30);
  for (const PerfEventRequest& event : plan.events) {
    EXPECT_EQ(event.attr.sample_type, kMemoryFields);
    EXPECT_EQ(event.attr.sample_period, 16);
    EXPECT_TRUE(event.attr.precise_ip == 3 && event.attr.exclude_kernel && !event.attr.freq);
  }
  EXPECT_EQ(Plan({}, kOwnCaller)->events[0].attr.sample_type,
            kMemoryFields & ~PERF_SAMPLE_PHYS_ADDR);
}

TEST_F(MemoryPlanTest, LoadsGetTheAuxiliaryLeaderHoweverTheyAreNamed) {
  AddIntelPmu("cpu", "4", true);
  const MemoryPlan plan = Plan().value();
  ASSERT_THAT(Outline(plan), ElementsAre("4:0x8203", "+4:0x1cd", "4:0x82d0"));
  // The kernel refuses precision on an event that takes no samples.
  EXPECT_TRUE(plan.events[0].attr.sample_period == 0 && plan.events[0].attr.precise_ip == 0);
  for (const char* event : {"mem-loads:Pu", "r1cd", "cpu/event=0xcd,umask=1,ldlat=64/pp",
                            "{cpu/mem-loads-aux/,cpu/mem-loads/}:P"}) {
    EXPECT_THAT(Outline(Plan(Spec("", event)).value()), ElementsAre("4:0x8203", "+4:0x1cd"))
        << event;
  }
  EXPECT_THAT(Outline(Plan(Spec("", "r20d1:Pu")).value()), ElementsAre("4:0x20d1"));
  EXPECT_TRUE(absl::IsInvalidArgument(Plan(Spec("", "mem-loads-aux")).status()));
}

TEST_F(MemoryPlanTest, EachKindOfCoreGetsItsOwnEvents) {
  AddIntelPmu("cpu_core", "4", true);
  AddIntelPmu("cpu_atom", "10", false);
  sysfs_.Write("cpu_core/cpus", "0-1\n");
  sysfs_.Write("cpu_atom/cpus", "2-3\n");
  const MemoryPlan plan = Plan().value();
  ASSERT_THAT(Outline(plan),
              ElementsAre("10:0x1cd", "10:0x82d0", "4:0x8203", "+4:0x1cd", "4:0x82d0"));
  EXPECT_THAT(plan.events[0].cpus, ElementsAre(2, 3));
  EXPECT_THAT(plan.events[2].cpus, ElementsAre(0, 1));
}

TEST_F(MemoryPlanTest, IbsExcludesNothingAndSoIsForScopeHost) {
  sysfs_.Write("cpu/type", "4");
  sysfs_.Write("ibs_op/type", "11");
  const MemoryPlan plan = Plan().value();
  ASSERT_THAT(Outline(plan), ElementsAre("11:0x0"));
  const perf_event_attr& attr = plan.events[0].attr;
  EXPECT_FALSE(attr.exclude_kernel || attr.exclude_hv || attr.exclude_guest || attr.precise_ip);
  EXPECT_TRUE(plan.is_ibs && plan.drops_kernel_samples);
  EXPECT_TRUE(absl::IsPermissionDenied(Plan({}, kOwnCaller).status()));
  kernel_ = "5.10.0-33-amd64";
  EXPECT_EQ(Plan().status(), Unsupported("AMD IBS gives no addresses before Linux 6.1"));
}

TEST_F(MemoryPlanTest, PrecisionStepsDownUntilAccepted) {
  AddIntelPmu("cpu", "4", true);
  std::vector<unsigned> tried;
  const auto open = [&](const v1::MemorySpec& spec, int most, int error = EOPNOTSUPP) {
    tried.clear();
    MemoryPlan plan = Plan(spec).value();
    return OpenAtBestPrecision(plan, [&](const MemoryPlan& attempt) {
      tried.push_back(attempt.events.back().attr.precise_ip);
      return std::cmp_less_equal(tried.back(), most) ? OkStatus() : ErrnoError(error, "refused");
    });
  };
  EXPECT_EQ(open({}, 2), OkStatus());
  EXPECT_THAT(tried, ElementsAre(3, 2));
  // Without any precision there would be no addresses, and the timer does better.
  EXPECT_FALSE(open({}, 0).ok());
  EXPECT_THAT(tried, ElementsAre(3, 2, 1));
  EXPECT_EQ(open(Spec("", "r20d1:pp"), 0, EINVAL), OkStatus());
  EXPECT_THAT(tried, ElementsAre(2, 1, 0));
  EXPECT_FALSE(open({}, 0, EMFILE).ok());
  EXPECT_THAT(tried, ElementsAre(3));
}

TEST_F(MemoryPlanTest, WrongSpecsAreRefusedWithTheCure) {
  const auto refusal = [](const v1::MemorySpec& spec) {
    return MessageOf(ChooseMemoryMethod(spec).status());
  };
  EXPECT_THAT(refusal(Spec("timr", "")), HasSubstr("did you mean timer"));
  EXPECT_THAT(refusal(Spec("auto", "", 16)), HasSubstr("--method or -e"));
  EXPECT_THAT(refusal(Spec("timer", "r1cd")), HasSubstr("has its own event"));
  EXPECT_THAT(refusal(Spec("pmu", "", 1, 1)), HasSubstr("not both"));
  EXPECT_THAT(refusal(Spec("faults", "", 0, 99)), HasSubstr("by period"));
  EXPECT_EQ(ChooseMemoryMethod(Spec("", "r1cd", 16)).value(), MemoryMethod::kPmu);
  EXPECT_THAT(MessageOf(Plan(Spec("", "cpu-clock")).status()), HasSubstr("the method timer"));
  EXPECT_THAT(MessageOf(Plan().status()), HasSubstr("no PMU"));
}

// Takes records, as the kernel lays them out for the plan's attributes, all the way to CSV.
class MemoryRecordTest : public MemoryPlanTest {
 protected:
  struct Record {
    uint32_t event;
    uint64_t address;
    uint64_t weight;
    uint64_t data_source;
    uint64_t physical_address;
  };

  std::string Csv(const Caller& caller, const std::vector<Record>& records) {
    // Above the kernel's limit, so that /proc has nothing to add.
    constexpr uint64_t kPid = 5'000'000;
    AddIntelPmu("cpu", "4", true);
    const MemoryPlan plan = Plan().value();
    TaskTable tasks(caller, TaskTable::kAllMappings);
    tasks.OnExec(kPid, "gups");
    const MappingReport table{.start = 0x10000, .end = 0x20000, .protection = PROT_READ};
    tasks.OnMapping(kPid, tasks.ResolveMapping(kPid, table, 0));
    EventStory story;
    story.header().mutable_spec()->mutable_sources(0)->mutable_memory();
    MemoryRows rows(caller, plan, tasks, story.builder());
    for (const Record& record : records) {
      perf_event_attr attr = plan.events[record.event].attr;
      attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
      const uint64_t header =
          PERF_RECORD_SAMPLE | uint64_t{PERF_RECORD_MISC_USER} << 32 | 64UL << 48;
      const uint64_t words[] = {
          header,         0x400000,      kPid << 32 | kPid,  kSecond + 5,
          record.address, record.weight, record.data_source, record.physical_address};
      PerfSample sample{.event = record.event};
      EXPECT_TRUE(ParseSample(attr, words, sample));
      rows.Add(sample);
    }
    rows.Write();
    const Arguments arguments{{{"fields", "time,event,addr,phys_addr,weight,data_source,mapping"}}};
    Output out;
    story.Play(
        *MakeReports({arguments, story.header().spec(), Format::kCsv, "samples", out})->front());
    return std::string(out.contents());
  }
};

// The data sources are as Intel's PEBS driver composes them.
constexpr uint64_t kLoadFromRam =
    PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, LOC_RAM) |
    PERF_MEM_S(LVLNUM, RAM) | PERF_MEM_S(SNOOP, MISS) | PERF_MEM_S(TLB, MISS) | PERF_MEM_S(TLB, L2);
constexpr uint64_t kStoreHit =
    PERF_MEM_S(OP, STORE) | PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, L1) | PERF_MEM_S(LVLNUM, NA);

TEST_F(MemoryRecordTest, ScopeHostGetsEveryField) {
  EXPECT_THAT(
      Lines(Csv(kHostCaller, {{1, 0x10008, 312, kLoadFromRam, 0x5008},
                              {2, 0x90000, 0, kStoreHit, 0},
                              {2, 0, 0, kStoreHit, 0},
                              {2, 0xffff888000001000, 0, kStoreHit, 0x1000}})),
      ElementsAre(
          "time,event,addr,phys_addr,weight,data_source,mapping",
          "1.000000005,\"cpu/mem-loads,ldlat=30/Pu\",0x10008,0x5008,312,load RAM hit "
          "tlb-miss,[anon]",
          "1.000000005,cpu/mem-stores/Pu,0x90000,,,store L1 hit,[unknown]",
          "1.000000005,cpu/mem-stores/Pu,0xffff888000001000,0x1000,,store L1 hit,[kernel]"));
}

TEST_F(MemoryRecordTest, ScopeOwnGetsNoKernelOrPhysicalAddressWhateverTheRecordHolds) {
  EXPECT_THAT(
      Lines(Csv(kOwnCaller, {{2, 0x10008, 0, kStoreHit, 0x5008},
                             {2, 0xffff888000001000, 0, kStoreHit, 0x1000}})),
      ElementsAre(testing::_, "1.000000005,cpu/mem-stores/Pu,0x10008,,,store L1 hit,[anon]"));
}

TEST(MemoryDataSource, NamesLevelsInBothEncodings) {
  EXPECT_EQ(DescribeDataSource(0), "");
  EXPECT_EQ(DescribeDataSource(PERF_MEM_S(OP, NA) | PERF_MEM_S(LVL, NA) | PERF_MEM_S(LVLNUM, NA)),
            "");
  EXPECT_EQ(
      DescribeDataSource(PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, REM_CCE1) |
                         PERF_MEM_S(SNOOP, HITM) | PERF_MEM_S(LOCK, LOCKED)),
      "load remote cache hit snoop-hitm locked");
  EXPECT_EQ(DescribeDataSource(PERF_MEM_S(LVLNUM, PMEM) | PERF_MEM_S(REMOTE, REMOTE)),
            "remote PMEM");
}

TEST(NumaNodes, FollowTheMemoryBlocks) {
  const rig::TempDir system;
  system.Write("node/node0/memory0/online", "1");
  EXPECT_EQ(NumaNodes(system.path()).NodeOf(0), 0);
  system.Write("memory/block_size_bytes", "8000000\n");
  for (const char* block : {"node0/memory1", "node1/memory1", "node1/memory2"}) {
    system.Write(fmt::format("node/{}/online", block), "1");
  }
  const NumaNodes nodes(system.path());
  EXPECT_EQ(nodes.NodeOf(4096), 0);
  EXPECT_EQ(nodes.NodeOf(300 * kMiB), 1);
  for (const uint64_t unknown : {uint64_t{0}, 130 * kMiB, kGiB}) {
    EXPECT_EQ(nodes.NodeOf(unknown), std::nullopt);
  }
}

TEST(MemoryDoctor, WarnsOfWhatDisturbsAMeasurement) {
  const rig::TempDir root;
  const auto write = [&](const std::string& swaps, const std::string& governor, const char* rate) {
    root.Write("proc/swaps", "Filename\tType\tSize\tUsed\tPriority\n" + swaps);
    root.Write("sys/devices/system/cpu/cpufreq/policy0/scaling_governor", "performance\n");
    root.Write("sys/devices/system/cpu/cpufreq/policy1/scaling_governor", governor);
    root.Write("proc/sys/kernel/perf_event_max_sample_rate", rate);
    return CheckMemoryDisturbances(root.path());
  };
  const auto quiet = write("", "performance\n", "100000\n");
  const auto noisy = write("/swap file 2097152 0 -2\n", "powersave\n", "3000\n");
  const char* const details[] = {"2 GiB", "powersave", "3,000"};
  for (size_t i = 0; i < std::size(details); ++i) {
    EXPECT_EQ(quiet[i].state(), v1::Finding::WORKS);
    EXPECT_EQ(noisy[i].state(), v1::Finding::WARNING);
    EXPECT_THAT(noisy[i].detail(), HasSubstr(details[i]));
    EXPECT_NE(noisy[i].cure(), "");
  }
}

}  // namespace
}  // namespace tracerd::sources::memory
