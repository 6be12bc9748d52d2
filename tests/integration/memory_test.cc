#include <unistd.h>

#include <set>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "tests/rig/rig.h"
#include "tests/support/browser.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

const uint64_t kPage = getpagesize();

uint64_t Hex(std::string_view text) { return ParseInteger<uint64_t>(text, 16).value(); }
uint64_t HexAt(const Json& row, const char* key) { return Hex(row[key].get<std::string>()); }

// As a workload prints it, after its name.
struct PrintedRange {
  PrintedRange(std::string_view output, const std::string& name) {
    for (const std::string_view line : Lines(output)) {
      if (line.starts_with(name + " 0x")) text = line.substr(name.size() + 1);
    }
    start = Hex(Split(text, '+').at(0));
    length = ParseInteger<uint64_t>(Split(text, '+').at(1)).value();
  }

  bool Holds(uint64_t address) const { return address - start < length; }
  double IntersectionOverUnion(const Json& region) const {
    const double other = HexAt(region, "start");
    const double other_length = region["length"];
    const double shared = std::max(0.0, std::min<double>(start + length, other + other_length) -
                                            std::max<double>(start, other));
    return shared / (length + other_length - shared);
  }

  std::string text;
  uint64_t start = 0;
  uint64_t length = 0;
};

// The rows after the header, for cells that need no quotes.
std::vector<std::vector<std::string>> CsvRows(std::string_view csv) {
  std::vector<std::vector<std::string>> rows;
  for (const std::string_view line : Lines(csv.substr(csv.find('\n') + 1))) {
    const std::vector<std::string_view> cells = Split(line, ',');
    rows.emplace_back(cells.begin(), cells.end());
  }
  return rows;
}

// How many of the samples have the physical address that pagemap gives now.
size_t CountLikePagemap(pid_t pid, const std::vector<Json>& samples) {
  const Fd pagemap = Open(fmt::format("/proc/{}/pagemap", pid)).value();
  return std::ranges::count_if(samples, [&](const Json& sample) {
    const uint64_t address = HexAt(sample, "addr");
    uint64_t entry = 0;
    return pread(pagemap.get(), &entry, 8, address / kPage * 8) == 8 &&
           sample["phys_addr"].is_string() &&
           HexAt(sample, "phys_addr") == (entry & ((1UL << 55) - 1)) * kPage + address % kPage;
  });
}

class MemoryTest : public DaemonTest {
 protected:
  std::string Report(Args args) {
    args.insert(args.begin(), {"report", recording_});
    const Outcome outcome = Tracerctl(kRoot, args);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }

  // Lets a gated workload go once its session has started, and gives its samples in `range` once
  // that many have come.
  std::vector<Json> Attach(const User& user, const std::string& method, Process& workload,
                           size_t samples) {
    if (!workload.WaitForOut("ready")) return {};
    Process ctl = StartCtl(
        user, {"mem", "--method", method, "--view", "samples", "--format", "json", "--range",
               PrintedRange(workload.out(), "range").text, "-p", workload.pid_text()});
    if (!ctl.WaitForOut("header")) return {};
    workload.Write("\n");
    const auto is_sample = [](std::string_view line) {
      return line.starts_with(R"({"type":"memory_sample")");
    };
    EXPECT_TRUE(WaitUntil([&] {
      return std::cmp_greater_equal(std::ranges::count_if(Lines(ctl.out()), is_sample), samples);
    }));
    const Outcome outcome = ctl.Stop();
    EXPECT_EQ(outcome.status, 0) << outcome;
    return RowsOfType(outcome.out, "memory_sample");
  }

  const std::string recording_ = temp_.Path("mem.tracer");
};
using HostMemoryTest = MemoryTest;
using GuestMemoryTest = MemoryTest;

TEST_F(MemoryTest, FaultsAreExactlyThePagesTouched) {
  const Outcome outcome =
      Ctl(kPlainUser, {"mem", "--method", "faults", "-c", "1", "--view", "samples", "--",
                       Workload("refault"), "3000", "3", "1", "write"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(Lines(outcome.out).at(0), "pid,tid,time,event,addr,phys_addr,weight,data_source,node");
  EXPECT_THAT(outcome.err, HasSubstr("first touches"));
  const PrintedRange range(outcome.err, "range");
  std::vector<uint64_t> seen;
  for (const auto& row : CsvRows(outcome.out)) {
    if (range.Holds(Hex(row.at(4)))) seen.push_back(Hex(row[4]));
    EXPECT_LT(Hex(row[4]), uint64_t{1} << 63);
    EXPECT_EQ(row.at(5), "");
  }
  std::vector<uint64_t> touched;
  for (uint64_t page = 0; page < 3000; page += 3) touched.push_back(range.start + page * kPage);
  EXPECT_EQ(seen, touched);
}

TEST_F(MemoryTest, FaultsInASystemCallGoToItsCallerAndShowNothingOfTheKernel) {
  const Outcome outcome = Ctl(kPlainUser, {"mem", "--method", "faults", "-o", recording_, "--",
                                           Workload("touch_pages"), "400"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const std::string range = fmt::format("{}", fmt::join(Words(outcome.out), "+"));
  const Json region = OnlyRowOfType(Report({"--range", range, "--format", "json"}), "region");
  EXPECT_EQ(region["sampled_pages"], 400);
  EXPECT_EQ(region["mapping"], "[anon]");
  ASSERT_EQ(region["functions"].size(), 2) << region;
  EXPECT_THAT(region["functions"], Contains(Json{{"function", "main"}, {"samples", 200}}));
  EXPECT_THAT(region["functions"].dump(), HasSubstr("read"));

  const Outcome physical =
      Tracerctl(kRoot, {"report", recording_, "--view", "pages", "--physical"});
  EXPECT_EQ(physical.status, 1);
  EXPECT_THAT(physical.err, HasSubstr("needs scope host"));
}

TEST_F(MemoryTest, ScopeOwnIsRefusedPhysicalAddressesBeforeTheCommandRuns) {
  const Outcome outcome = Ctl(kPlainUser, {"mem", "--method", "faults", "--view", "pages",
                                           "--physical", "--", "echo", "ran"});
  EXPECT_EQ(outcome.status, 125) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("--physical needs scope host"));
  EXPECT_EQ(outcome.out, "");
}

TEST_F(MemoryTest, PhysicalAddressesOfFaultsMatchPagemap) {
  GatedWorkload workload(kRoot, "refault", {"500", "1", "1", "write"});
  const std::vector<Json> samples = Attach(kRoot, "faults", workload, 500);
  ASSERT_EQ(samples.size(), 500);
  // The kernel is free to move a page at any time.
  EXPECT_GE(CountLikePagemap(workload.pid(), samples), 450);
}

TEST_F(MemoryTest, AMappingThatMremapMovedIsStillNamed) {
  GatedWorkload workload(kPlainUser, "refault", {"50", "1", "1", "move"});
  const std::vector<Json> samples = Attach(kPlainUser, "faults", workload, 50);
  ASSERT_EQ(samples.size(), 50);
  EXPECT_EQ(samples.back()["mapping"], "[anon]");
  EXPECT_EQ(samples.back()["function"], "touch");
}

TEST_F(MemoryTest, ANamedEventIsSampledAtItsPeriod) {
  const Outcome outcome = Ctl(kPlainUser, {"mem", "-e", "page-faults", "-c", "10", "--format",
                                           "json", "--", Workload("refault"), "5000"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Json memory = OnlyRowOfType(outcome.out, "memory");
  EXPECT_EQ(memory["event"], "page-faults");
  // Each CPU keeps a remainder, and starting a program faults too.
  EXPECT_NEAR(memory["with_address"].get<double>(), 500, 100);
}

TEST_F(MemoryTest, AutoSaysWhichMethodItTookAndWhy) {
  const Outcome outcome = Ctl(kPlainUser, {"mem", "--", "true"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  if (HasHardwareCounters() && outcome.out.starts_with("# Method pmu")) return;
  EXPECT_THAT(outcome.out, HasSubstr("# Method timer"));
  EXPECT_THAT(outcome.out, HasSubstr("weigh time, not accesses"));
  EXPECT_THAT(outcome.err, HasSubstr("sampling memory with the timer: "));
  EXPECT_EQ(Ctl(kPlainUser, {"mem", "--method", "pmu", "--", "true"}).status, 125);
}

TEST_F(MemoryTest, ATargetThatExitsEarlyEndsTheRunWithItsStatusAndItsResult) {
  const Outcome outcome = Ctl(kPlainUser, {"mem", "--method", "faults", "--duration", "1h",
                                           "--format", "json", "--", "sh", "-c", "exit 7"});
  EXPECT_EQ(outcome.status, 7) << outcome;
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["reason"], "target_exited");
  EXPECT_FALSE(RowsOfType(outcome.out, "region").empty());
}

TEST_F(HostMemoryTest, AnIdleTargetGivesAnEmptyResultThatSaysSo) {
  GatedWorkload workload(kPlainUser, "refault", {});
  ASSERT_TRUE(WaitUntil([&] {
    return Contents("/proc/" + workload.pid_text() + "/stat").find(") S ") != std::string::npos;
  }));
  const Outcome outcome =
      Ctl(kPlainUser, {"mem", "--duration", "100ms", "-p", workload.pid_text()});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("# No samples"));
}

TEST_F(HostMemoryTest, WrongUsageIsRefusedBeforeAnythingIsMeasured) {
  GatedWorkload workload(kPlainUser, "refault", {});
  const Outcome outside = Ctl(kPlainUser, {"mem", "--view", "growth", "--range", "0x1000+4K",
                                           "--hot", "0x9000+4K", "-p", workload.pid_text()});
  EXPECT_EQ(outside.status, 2);
  EXPECT_THAT(outside.err, HasSubstr("is not inside --range"));
  const Outcome period = Ctl(kPlainUser, {"mem", "-c", "16", "-p", workload.pid_text()});
  EXPECT_EQ(period.status, 2);
  EXPECT_THAT(period.err, HasSubstr("--method or -e"));
}

// Under emulation an interrupt comes only at a jump, so the timer's tests are for the host, and for
// the guest that counts instructions.
TEST_F(HostMemoryTest, TheTimerFindsTheHotSetAndGrowthFollowsFromTheSamples) {
  const Outcome outcome = Ctl(kPlainUser, {"mem", "--method", "timer", "-o", recording_, "--",
                                           Workload("gups"), "--threads", "2", "--cpu-ms", "1200"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const PrintedRange range(outcome.out, "range");
  const PrintedRange hot(outcome.out, "hot");
  const std::string json = Report({"--format", "json"});
  // In that guest a cache miss takes no time, and 4 of the loop's 15 instructions give an address.
  EXPECT_GT(OnlyRowOfType(json, "memory")["address_share"], InGuest() ? 0.2 : 0.3);
  const Json top = RowsOfType(json, "region").at(0);
  EXPECT_GE(hot.IntersectionOverUnion(top), 0.9) << Report({});
  EXPECT_EQ(top["hot"], true);
  EXPECT_EQ(top["functions"][0]["function"], "update_table");
  // The record of the mapping came long before this window.
  const Json late = RowsOfType(Report({"--since", "500ms", "--format", "json"}), "region").at(0);
  EXPECT_EQ(late["mapping"], "[anon]");
  EXPECT_LT(late["samples"], OnlyRowOfType(json, "memory")["samples"]);

  std::vector<std::pair<uint64_t, uint64_t>> samples;
  for (auto& row : CsvRows(Report({"--view", "samples", "--fields", "time,addr"}))) {
    std::erase(row.at(0), '.');
    if (range.Holds(Hex(row.at(1)))) samples.emplace_back(std::stoull(row[0]), Hex(row[1]));
  }
  const uint64_t first_ns = samples.at(0).first;
  const auto growth =
      CsvRows(Report({"--view", "growth", "--range", range.text, "--hot", hot.text}));
  ASSERT_EQ(growth.size(), (samples.back().first - first_ns) / 1'000'000'000 + 2);
  for (size_t i = 0; i < growth.size(); ++i) {
    double all = 0;
    double in_hot = 0;
    std::set<uint64_t> pages;
    for (const auto& [time_ns, address] : samples) {
      if (time_ns >= first_ns + (i + 1) * 1'000'000'000) break;
      ++all;
      if (hot.Holds(address)) ++in_hot, pages.insert(address / kPage);
    }
    EXPECT_EQ(growth[i][0], i + 1 < growth.size() ? std::to_string(i + 1) : "overall");
    const double hot_pages = pages.size();
    const double expected[] = {all,       in_hot,          in_hot / all,
                               hot_pages, hot_pages / all, hot_pages * kPage / range.length};
    for (size_t column = 0; column < std::size(expected); ++column) {
      EXPECT_DOUBLE_EQ(std::stod(growth[i].at(column + 1)), expected[column]) << i << "," << column;
    }
  }
}

TEST_F(HostMemoryTest, AUniformWorkloadHasNoHotSet) {
  const Outcome outcome = Ctl(kPlainUser, {"mem", "--method", "timer", "-F", "499", "--",
                                           Workload("gups"), "--hot", "0", "--cpu-ms", "2500"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("# No hot set"));
}

TEST_F(HostMemoryTest, ALoadThatEndsALoopGivesItsAddress) {
  const Outcome outcome = Ctl(kPlainUser, {"mem", "--method", "timer", "-F", "999", "-o",
                                           recording_, "--", Workload("last_load"), "700"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Json summary = OnlyRowOfType(
      Report({"--format", "json", "--range", PrintedRange(outcome.out, "range").text}), "memory");
  EXPECT_GT(summary["in_range"].get<double>(), 0.5 * summary["samples"].get<double>()) << summary;
}

TEST_F(HostMemoryTest, TheTimersPhysicalAddressesMatchPagemap) {
  GatedWorkload workload(kRoot, "gups", {"--length", "64M", "--seconds", "600"});
  const std::vector<Json> samples = Attach(kRoot, "timer", workload, 300);
  ASSERT_GE(samples.size(), 300);
  EXPECT_GE(CountLikePagemap(workload.pid(), samples), 0.9 * samples.size());
}

TEST_F(HostMemoryTest, APmuFindsTheHotSet) {
  const Outcome doctor = Ctl(kRoot, {"doctor"});
  SKIP_IF(doctor.out.find("by pmu, timer or faults") == std::string::npos,
          "no PMU here samples loads and stores");
  GatedWorkload workload(kRoot, "gups", {"--seconds", "600"});
  const std::vector<Json> samples = Attach(kRoot, "pmu", workload, 300);
  const PrintedRange hot(workload.out(), "hot");
  // The hot set is 8% of the table.
  EXPECT_GT(std::ranges::count_if(samples,
                                  [&](const Json& row) { return hot.Holds(HexAt(row, "addr")); }),
            0.2 * samples.size());
  EXPECT_GE(CountLikePagemap(workload.pid(), samples), 0.9 * samples.size());
}

TEST_F(HostMemoryTest, DoctorListsWhatDisturbsAMeasurement) {
  const Outcome outcome = Ctl(kPlainUser, {"doctor"});
  for (const char* name :
       {"memory sampling", "swap", "CPU governor", "sample-rate limit", "fd limit"}) {
    EXPECT_THAT(outcome.out, HasSubstr(name));
  }
}

TEST_F(HostMemoryTest, TheHeatMapShowsTheHotSetInABrowser) {
  SKIP_WITHOUT_PROGRAM("chromium");
  const std::string page = temp_.Path("mem.html");
  const std::string title = "</script><b>&\"";
  const Outcome outcome = Ctl(kPlainUser, {"mem", "--method", "timer", "--title", title, "-o", page,
                                           "--", Workload("gups"), "--cpu-ms", "1500"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Json seen = EvaluateInPage(page, R"(
      const heat = byId("heat");
      const band = layOutBands(data.maps[0])[0];
      function meanRed(from, to) {
        const [top, bottom] = [to, from].map((share) => band.y(share * band.length));
        const pixels = heat.getContext("2d").getImageData(LEFT, top, heat.width - LEFT - RIGHT,
                                                          bottom - top).data;
        return pixels.filter((_, i) => i % 4 === 0).reduce((a, b) => a + b) * 4 / pixels.length;
      }
      function point(canvas, x, y) {
        const bounds = canvas.getBoundingClientRect();
        canvas.dispatchEvent(
            new MouseEvent("mousemove", {clientX: bounds.left + x, clientY: bounds.top + y}));
        return byId("tooltip").innerText;
      })",
                                   R"({
      title: byId("title").textContent, summary: byId("summary").textContent,
      hot: meanRed(0.93, 1), cold: meanRed(0, 0.9), top: byId("regions").rows[0].textContent,
      cell: point(heat, 600, 100), curve: point(byId("growth"), 600, 50),
      pages: data.maps[0].pages, hot_pages: data.maps[0].hot_pages})");
  ASSERT_TRUE(seen.is_object());
  EXPECT_EQ(seen["title"], title);
  EXPECT_THAT(seen["summary"].get<std::string>(), HasSubstr("Method timer"));
  EXPECT_GT(seen["hot"].get<double>(), 1.2 * seen["cold"].get<double>());
  EXPECT_THAT(seen["top"].get<std::string>(), testing::MatchesRegex("hot.*update_table.*"));
  EXPECT_THAT(seen["cell"].get<std::string>(), HasSubstr("[anon] in gups/"));
  EXPECT_THAT(seen["curve"].get<std::string>(), HasSubstr("of them hot"));
  EXPECT_TRUE(std::ranges::is_sorted(seen["pages"].get<std::vector<int>>()));
  EXPECT_GT(seen["pages"].back(), seen["hot_pages"].back());
  EXPECT_GT(seen["hot_pages"].back(), 0);
}

TEST_F(GuestMemoryTest, TheWholeHostIsRankedByPhysicalPage) {
  GatedWorkload workload(kPlainUser, "refault", {"200", "1", "1", "write"});
  Process ctl = StartCtl(
      TracerMember(), {"mem", "--method", "faults", "-a", "--view", "pages", "--physical",
                       "--format", "json", "--range", PrintedRange(workload.out(), "range").text});
  ASSERT_TRUE(ctl.WaitForOut("header"));
  workload.Write("\n");
  ASSERT_TRUE(workload.WaitForOut("done"));
  const Outcome outcome = ctl.Stop();
  ASSERT_EQ(outcome.status, 0) << outcome;
  const std::vector<Json> pages = RowsOfType(outcome.out, "page");
  EXPECT_EQ(std::ranges::count_if(pages,
                                  [](const Json& page) {
                                    return page["functions"][0]["function"] == "touch" &&
                                           HexAt(page, "start") < 64 * kGiB;
                                  }),
            200);
}

}  // namespace
}  // namespace tracerd::rig
