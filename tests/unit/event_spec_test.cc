#include "daemon/kernel/pmu/event_spec.h"

#include <random>

#include "daemon/kernel/perf/guest_fallback.h"
#include "daemon/sources/counters/counter_plan.h"
#include "lib/perf/perf_attr.h"
#include "lib/spec/event_list.h"
#include "tests/rig/rig.h"

namespace tracerd::sources::counters {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Caller kHostCaller{.uid = 0, .scope = Scope::kHost};
const Caller kOwnCaller{.scope = Scope::kOwn};

// The PMUs of a hybrid Intel CPU, cut down.
class EventSpecTest : public testing::Test {
 protected:
  EventSpecTest() {
    for (const std::string pmu : {"cpu_core", "cpu_atom"}) {
      sysfs_.Write(pmu + "/type", pmu == "cpu_core" ? "4\n" : "10\n");
      sysfs_.Write(pmu + "/cpus", pmu == "cpu_core" ? "0-3\n" : "4-5\n");
      sysfs_.Write(pmu + "/format/event", "config:0-7,32-35\n");
      sysfs_.Write(pmu + "/format/umask", "config:8-15\n");
      sysfs_.Write(pmu + "/format/edge", "config:18\n");
      sysfs_.Write(pmu + "/format/any", "config:21\n");
      sysfs_.Write(pmu + "/format/ldlat", "config1:0-15\n");
    }
    sysfs_.Write("cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n");
    sysfs_.Write("cpu_core/events/open-ended", "event=0x1,umask=?\n");
    for (const std::string box : {"0", "1"}) {
      const std::string pmu = "uncore_imc_" + box;
      sysfs_.Write(pmu + "/type", "2" + box);
      sysfs_.Write(pmu + "/cpumask", "0\n");
      sysfs_.Write(pmu + "/format/event", "config:0-7\n");
      sysfs_.Write(pmu + "/events/reads", "event=0x04\n");
      sysfs_.Write(pmu + "/events/reads.scale", "6.103515625e-5\n");
      sysfs_.Write(pmu + "/events/reads.unit", "MiB\n");
    }
    sysfs_.Write("software/type", "1\n");
    sysfs_.Write("tracepoint/type", "2\n");
    sysfs_.Write("uprobe/type", "9\n");
    names_.pmu_directory = sysfs_.path();
    names_.find_tracepoints =
        [](const Caller&, const std::string& pattern) -> StatusOr<std::vector<NamedTracepoint>> {
      if (pattern != "sched:sched_w*") return NotFound("no such tracepoint");
      return std::vector<NamedTracepoint>{{"sched:sched_wakeup", 7}, {"sched:sched_waking", 8}};
    };
  }

  PerfEvent One(std::string_view spec, const Caller& caller = kHostCaller) {
    auto event = ResolveEvent(caller, spec, names_);
    EXPECT_TRUE(event.ok()) << event.status();
    return event.value_or(PerfEvent{.encodings = {{}, {}}});
  }
  Status Refusal(std::string_view spec, const Caller& caller = kHostCaller) {
    return ResolveEvents(caller, spec, names_).status();
  }

  rig::TempDir sysfs_;
  EventNames names_;
};

TEST_F(EventSpecTest, AHybridCpuGetsAnEncodingForEachKindOfCore) {
  const PerfEvent instructions = One("instructions");
  ASSERT_EQ(instructions.encodings.size(), 2);
  EXPECT_EQ(instructions.encodings[0].attr.type, PERF_TYPE_HARDWARE);
  EXPECT_EQ(instructions.encodings[0].attr.config, 0xa00000001);
  EXPECT_THAT(instructions.encodings[0].cpus, ElementsAre(4, 5));
  EXPECT_EQ(instructions.encodings[1].attr.config, 0x400000001);
  EXPECT_EQ(One("r1a8").encodings[0].attr.type, 10);
  EXPECT_EQ(One("cpu/event=1/").encodings.size(), 2);
  EXPECT_EQ(One("cpu_atom/cycles/").encodings[0].attr.config, 0xa00000000);
  EXPECT_EQ(One("cpu/mem-loads/").encodings.size(), 1);
  EXPECT_EQ(One("page-faults").encodings.size(), 1);
}

TEST_F(EventSpecTest, BigAndLittleArmCoresGetTheirOwnEventsWithoutAnExtendedType) {
  const rig::TempDir sysfs;
  for (const std::string pmu : {"armv8_cortex_a55", "armv8_cortex_a76"}) {
    sysfs.Write(pmu + "/type", pmu.ends_with("55") ? "8\n" : "9\n");
    sysfs.Write(pmu + "/cpus", pmu.ends_with("55") ? "0-3\n" : "4-7\n");
    sysfs.Write(pmu + "/format/event", "config:0-15\n");
    sysfs.Write(pmu + "/events/cpu_cycles", "event=0x0011\n");
    sysfs.Write(pmu + "/events/l1d_cache_refill", "event=0x0003\n");
  }
  names_.pmu_directory = sysfs.path();
  const auto outline = [&](std::string_view spec, const Caller& caller = kHostCaller) {
    std::string text;
    for (const EventEncoding& each : One(spec, caller).encodings) {
      text += fmt::format("{}:{:#x}@{} ", each.attr.type, each.attr.config, each.cpus.at(0));
    }
    return text;
  };
  for (const char* cycles : {"cycles", "cpu-cycles:u", "cpu/cycles/"}) {
    EXPECT_EQ(outline(cycles), "8:0x11@0 9:0x11@4 ") << cycles;
  }
  EXPECT_EQ(outline("L1-dcache-load-misses", kOwnCaller), "8:0x3@0 9:0x3@4 ");
}

TEST_F(EventSpecTest, GuestsAreLeftOutUnlessThePmuCannot) {
  const auto like_ibs = [](const perf_event_attr& attr, PerfPlace, std::string_view, int) {
    return attr.exclude_guest || attr.exclude_kernel ? ErrnoError(EINVAL, "refused")
                                                     : StatusOr<Fd>(Fd());
  };
  const auto like_others = [](const perf_event_attr&, PerfPlace, std::string_view, int) {
    return StatusOr<Fd>(Fd());
  };
  perf_event_attr attr = One("cycles:p").encodings[0].attr;
  EXPECT_TRUE(OpenAllowingGuests(attr, {}, "cycles:p", -1, like_others).ok() && attr.exclude_guest);
  EXPECT_TRUE(OpenAllowingGuests(attr, {}, "cycles:p", -1, like_ibs).ok() && !attr.exclude_guest);
  attr = One("cycles:up").encodings[0].attr;
  EXPECT_FALSE(OpenAllowingGuests(attr, {}, "cycles:up", -1, like_ibs).ok());
}

TEST_F(EventSpecTest, TermsGoWhereSysfsPutsThem) {
  EXPECT_EQ(One("cpu_core/event=0x1c2,umask=3,edge/").encodings[0].attr.config, 0x1000403c2);
  const perf_event_attr loads = One("cpu_core/ldlat=30,mem-loads/upp").encodings[0].attr;
  EXPECT_EQ(loads.config, 0x1cd);
  EXPECT_EQ(loads.config1, 30);
  EXPECT_EQ(loads.precise_ip, 2);
  EXPECT_EQ(One("mem-loads").encodings[0].attr.config1, 3);
  EXPECT_EQ(One("cpu_core/open-ended,umask=2/").encodings[0].attr.config, 0x201);
  EXPECT_EQ(One("cpu_core/r1a8,name='a, b'/").name, "a, b");
}

TEST_F(EventSpecTest, UncoreBoxesAddUpInTheirUnit) {
  const PerfEvent reads = One("imc/reads/");
  ASSERT_EQ(reads.encodings.size(), 2);
  EXPECT_TRUE(reads.encodings[1].host_wide);
  EXPECT_EQ(reads.encodings[1].attr.type, 21);
  EXPECT_EQ(reads.unit, "MiB");
  EXPECT_DOUBLE_EQ(reads.scale, 64.0 / (1 << 20));
}

TEST_F(EventSpecTest, AMissingPmuIsUnsupportedAndAMistypedNameIsAnError) {
  EXPECT_THAT(One("power/energy-pkg/").unsupported, HasSubstr("no PMU named power"));
  EXPECT_THAT(MessageOf(Refusal("page-fault")), HasSubstr("did you mean page-faults"));
  EXPECT_TRUE(absl::IsNotFound(Refusal("L1-icache-stores")));
}

TEST_F(EventSpecTest, GlobsGiveAnEventEachAndStayInTheirGroup) {
  const auto apart = ResolveEvents(kHostCaller, "sched:sched_w*:k", names_);
  ASSERT_EQ(apart->size(), 2);
  EXPECT_EQ((*apart)[1][0].name, "sched:sched_waking:k");
  const auto together = ResolveEvents(kHostCaller, "{cs:k,sched:sched_w*}:u", names_);
  ASSERT_EQ(together->size(), 1);
  EXPECT_EQ((*together)[0][0].name, "cs:ku");
  EXPECT_EQ((*together)[0][2].encodings[0].attr.config, 8);
}

TEST_F(EventSpecTest, AMalformedSpecIsRefusedWithItsPosition) {
  const std::pair<const char*, int> cases[] = {
      {"", 1},
      {"cycles,", 8},
      {"cycles,,cs", 8},
      {"{cycles,cs", 11},
      {"cycles}", 7},
      {"{cycles,{cs}}", 9},
      {"{}", 2},
      {"{cs}:", 6},
      {"cycles:", 8},
      {"cycles:uz", 9},
      {"cycles:uu", 9},
      {"cycles:pppp", 11},
      {"sched:sched_w*:z", 16},
      {"cycles cs", 8},
      {"cpu/event=1", 12},
      {"cpu/event=/", 11},
      {"cpu/event=1,umsk=1/", 13},
      {"cpu/umask=0x100/", 5},
      {"cpu/umask=many/", 5},
      {"cpu/event=1/z", 13},
      {"cpu_core/open-ended/", 10},
      {"cs,cycles/period=5/", 11},
      {"mem:zz", 5},
      {"mem:0x10/9", 10},
      {"mem:0x10:q", 10},
      {"uprobe/config1=0x1000/", 1},
  };
  for (const auto& [spec, position] : cases) {
    const Status status = Refusal(spec);
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << spec << ": " << status;
    EXPECT_THAT(MessageOf(status), HasSubstr(fmt::format("at position {}:", position))) << spec;
  }
}

TEST_F(EventSpecTest, ScopeOwnKeepsHardwareEventsToUserMode) {
  for (const char* spec : {"cycles", "cycles:p", "r1a8", "cpu/event=1/", "mem:0x1000:w"}) {
    const PerfEvent event = One(spec, kOwnCaller);
    EXPECT_TRUE(event.name.ends_with('u')) << event.name;
    for (const EventEncoding& encoding : event.encodings) EXPECT_TRUE(encoding.attr.exclude_kernel);
  }
  EXPECT_EQ(One("cycles:u", kOwnCaller).name, "cycles:u");
  EXPECT_FALSE(One("cs", kOwnCaller).encodings[0].attr.exclude_kernel);
  for (const char* spec : {"cycles:k", "{cycles,cs}:uk", "imc/reads/", "tracepoint/config=7/",
                           "cpu/event=1,any/", "r200001"}) {
    EXPECT_TRUE(absl::IsPermissionDenied(Refusal(spec, kOwnCaller))) << spec;
  }
}

TEST_F(EventSpecTest, AnyTextIsParsedOrRefusedAndNeverWidensScopeOwn) {
  const char* pieces[] = {"cycles", "cs", "cpu", "imc", "mem:", "0x10", "r1", "event",
                          "name",   "/",  "/",   ",",   ":",    "=",    "{",  "}",
                          "u",      "k",  "'",   " ",   "..",   "\xff"};
  std::mt19937 random(1);
  int accepted = 0;
  for (int i = 0; i < 20000; ++i) {
    std::string spec;
    for (int n = 1 + random() % 6; n > 0; --n) spec += pieces[random() % std::size(pieces)];
    if (!ParseEventList(spec).ok() || i % 8 != 0) continue;
    for (const auto& group :
         ResolveEvents(kOwnCaller, spec, names_).value_or(std::vector<EventGroup>())) {
      for (const EventEncoding& encoding : group.front().encodings) {
        ++accepted;
        EXPECT_TRUE(encoding.attr.exclude_kernel || IsSoftwareEvent(encoding.attr)) << spec;
      }
    }
  }
  EXPECT_GT(accepted, 20);
}

TEST_F(EventSpecTest, AGroupOnAHybridCpuHasALaneForEachKindOfCore) {
  const auto plan =
      CounterPlan::Make(*ResolveEvents(kHostCaller, "{cycles,mem-loads,cs},faults", names_));
  ASSERT_EQ(plan.lanes.size(), 3);
  const auto events_of = [&](size_t lane) {
    std::vector<size_t> events;
    for (const auto& member : plan.lanes[lane].members) events.push_back(member.event);
    return events;
  };
  EXPECT_THAT(events_of(0), ElementsAre(0, 2));
  EXPECT_THAT(events_of(1), ElementsAre(0, 1, 2));
  EXPECT_THAT(events_of(2), ElementsAre(3));
  EXPECT_TRUE(plan.lanes[0].RunsOn(5));
  EXPECT_FALSE(plan.lanes[0].RunsOn(0));
}

}  // namespace
}  // namespace tracerd::sources::counters
