// Event specs against perf, which prints the attributes that it makes of them.
#include "daemon/kernel/pmu/event_spec.h"

#include "lib/base/text.h"
#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;
// The members that are not 0, by perf's names.
using Attr = std::map<std::string, uint64_t>;

Attr Members(const perf_event_attr& attr) {
  Attr members = {{"type", attr.type},
                  {"config", attr.config},
                  {"config1", attr.config1},
                  {"config2", attr.config2},
                  {"bp_type", attr.bp_type},
                  {"pinned", +attr.pinned},
                  {"exclusive", +attr.exclusive},
                  {"exclude_user", +attr.exclude_user},
                  {"exclude_kernel", +attr.exclude_kernel},
                  {"exclude_hv", +attr.exclude_hv},
                  {"exclude_idle", +attr.exclude_idle},
                  {"exclude_host", +attr.exclude_host},
                  {"exclude_guest", +attr.exclude_guest},
                  {"precise_ip", +attr.precise_ip}};
  std::erase_if(members, [](const auto& member) { return member.second == 0; });
  return members;
}

// In the order in which perf tried them. What says how to read an event is left out.
std::vector<Attr> ParsePerfAttrs(std::string_view text) {
  const std::set<std::string_view> ignored = {
      "size", "sample_type", "read_format", "disabled", "inherit", "enable_on_exec", "sample_freq"};
  std::vector<Attr> attrs;
  bool inside = false;
  for (const std::string_view line : Lines(text)) {
    if (line == "perf_event_attr:") attrs.emplace_back();
    inside = line == "perf_event_attr:" || (inside && line.starts_with("  "));
    const auto words = Words(line);
    if (!inside || words.size() < 2) continue;
    // A union is printed as "{ bp_addr, config1 } VALUE".
    const bool is_union = words[0] == "{";
    const std::string_view name = words[is_union ? 2 : 0];
    const std::string_view value = words[is_union ? 4 : 1];
    if (!ignored.contains(name)) {
      attrs.back()[std::string(name)] = std::stoull(std::string(value), nullptr, 0);
    }
  }
  return attrs;
}

TEST(HostEventSpec, GivesTheAttributesThatPerfDoes) {
  SKIP_WITHOUT_PROGRAM("perf");
  SKIP_UNLESS(RunProgram({"perf", "--version"}).out.starts_with("perf version 6.1."),
              "later versions of perf default exclude_guest differently");
  // Both read the PMU's terms from here, so they are compared on a host that has no PMU too.
  TempDir sysfs;
  const std::string pmus = "bus/event_source/devices";
  sysfs.Write(pmus + "/cpu/type", "4\n");
  sysfs.Write(pmus + "/cpu/format/event", "config:0-7,32-35\n");
  sysfs.Write(pmus + "/cpu/format/umask", "config:8-15\n");
  sysfs.Write(pmus + "/cpu/format/inv", "config:23\n");
  sysfs.Write(pmus + "/cpu/format/cmask", "config:24-31\n");
  sysfs.Write(pmus + "/cpu/format/ldlat", "config1:0-15\n");
  sysfs.Write(pmus + "/cpu/events/slowloads", "event=0xcd,umask=0x1,ldlat=3\n");
  sysfs.Write("devices/system/cpu/online", Contents("/sys/devices/system/cpu/online"));

  for (const std::string_view spec : Words(R"(
           cycles instructions:u cycles:k cycles:uk cycles:h cycles:p cycles:upp cycles:kppp
           cycles:G cycles:H cycles:uG cycles:D cycles:I cycles:e branch-misses ref-cycles
           idle-cycles-backend cache-references task-clock faults cs:k cgroup-switches
           L1-dcache-load-misses L1-icache-prefetches LLC-stores dTLB-misses iTLB-loads
           branch-load-misses node-prefetch-misses l1d-write-miss r1a8 r5300c0:u
           cpu/event=0x3c/ cpu/event=0x1c2,umask=3,inv,cmask=2/k cpu/slowloads/upp
           cpu/config=0x12,config1=7,name=mine/ cpu/r1a8/ slowloads:u
           mem:0x1000 mem:0x1000/8:w:u mem:0x1000:x syscalls:sys_enter_lseek
           syscalls:sys_enter_lsee?:u {faults,cs:k}:u {faults,cs}:D {faults:u,cs}:p,migrations)")) {
    const auto groups =
        ResolveEvents({.scope = Scope::kHost}, spec, {.pmu_directory = sysfs.Path(pmus)});
    ASSERT_TRUE(groups.ok()) << spec << ": " << groups.status();
    std::vector<Attr> ours;
    for (const EventGroup& group : *groups) {
      for (const PerfEvent& event : group) ours.push_back(Members(event.encodings.at(0).attr));
    }
    const Outcome perf =
        RunProgram({"perf", "stat", "-vv", "-e", std::string(spec), "true"},
                   {.env = {"SYSFS_PATH=" + sysfs.path(), "TRACEFS_PATH=" + TracefsPath()}});
    std::vector<Attr> theirs = ParsePerfAttrs(perf.err);
    // What follows are its second attempts at events that the kernel refused.
    theirs.resize(std::min(theirs.size(), ours.size()));
    EXPECT_EQ(ours, theirs) << spec << "\n" << perf.err;
  }
}

using HostModelEvents = DaemonTest;

// The codes are those of Intel's manual for Skylake.
TEST_F(HostModelEvents, AreEncodedByLibpfm4) {
#ifndef __x86_64__
  GTEST_SKIP() << "libpfm4 has Intel's tables only on x86";
#endif
  StartDaemon({.env = {"LIBPFM_FORCE_PMU=skl"}});
  const Outcome outcome = Ctl(kPlainUser, {"stat", "-v", "-e", "inst_retired.any_p", "-e",
                                           "UOPS_ISSUED:ANY:c=2:i=1", "--", "true"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("type=4 config=0xc0 exclude_kernel=1"));
  EXPECT_THAT(outcome.err, HasSubstr("type=4 config=0x280010e exclude_kernel=1"));

  EXPECT_EQ(Ctl(kPlainUser, {"stat", "-e", "UOPS_ISSUED:ANY:k=1", "--", "true"}).status, 125);
  EXPECT_THAT(Ctl(kRoot, {"stat", "-e", "UOPS_ISSUED:NONE", "--", "true"}).err,
              HasSubstr("list counters UOPS_ISSUED"));
  EXPECT_THAT(Ctl(kRoot, {"stat", "-e", "INST_RETIRD.ANY_P", "--", "true"}).err,
              HasSubstr("did you mean INST_RETIRED.ANY_P"));
}

}  // namespace
}  // namespace tracerd::rig
