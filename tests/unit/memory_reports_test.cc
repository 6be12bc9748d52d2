#include <random>

#include "client/reports/selection.h"
#include "lib/analysis/memory/density_runs.h"
#include "lib/analysis/memory/memory_sample.h"
#include "lib/base/units.h"
#include "tests/rig/rig.h"
#include "tests/support/event_story.h"

namespace tracerd {
namespace {

using rig::Json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Options = std::vector<Arguments::Given>;

constexpr uint64_t kPage = 4096;
constexpr uint64_t kTable = 0x7f0000000000;

struct Place {
  std::string name;
  uint64_t start;
  uint64_t length;
};
const Place kSmallTable{"[anon]", kTable, 100 * kPage};
const Place kLargeTable{"[anon]", kTable, 4 * kGiB};
const Place kStack{"[stack]", 0x7ffc00000000, 33 * kPage};

class MemoryStory : public EventStory {
 public:
  MemoryStory() : table_(builder().AddTable(MakeMemorySchema("cpu-clock:u"))) {
    header().mutable_spec()->mutable_sources(0)->mutable_memory();
    header().mutable_host()->set_page_size(kPage);
    SetProperty(header().add_grants()->mutable_properties(), "method", "timer");
  }

  void At(uint64_t time_ms) { time_ns_ = 5 * kSecond + time_ms * kMillisecond; }

  void Touch(const Place& place, uint64_t offset, const std::string& function = "update",
             uint64_t pid = 7) {
    uint64_t* row = builder().AddRow(table_);
    std::fill_n(row, kMemoryMappingEnd, 0);
    row[kTimeField] = time_ns_;
    row[kPidField] = row[kTidField] = pid;
    row[kCommField] = builder().String("gups");
    row[kMemoryAddress] = place.start + offset;
    row[kMemoryFrame] = UserFrame(function);
    row[kMemoryMapping] = builder().String(place.name);
    row[kMemoryMappingStart] = place.start;
    row[kMemoryMappingEnd] = place.start + place.length;
    builder().FlushIfFull();
  }

  void Scatter(const Place& place, uint64_t offset, uint64_t length, int samples) {
    while (samples-- > 0) Touch(place, offset + random_() % length);
  }

  // The report, or the refusal.
  std::string Report(const std::string& view, const std::string& format, Options options = {}) {
    const Arguments arguments{std::move(options)};
    Output out;
    const auto reports = MakeReports({arguments, header().spec(), FormatNamed(format), view, out});
    if (!reports.ok()) return MessageOf(reports.status());
    Play(*reports->front());
    return std::string(out.contents());
  }

  std::vector<Json> Regions() { return rig::RowsOfType(Report("", "json"), "region"); }

 private:
  const BatchBuilder::TableId table_;
  uint64_t time_ns_ = 5 * kSecond;
  std::mt19937_64 random_{1};
};

uint64_t StartOf(const Json& row) {
  return ParseInteger<uint64_t>(row["start"].get<std::string>(), 16).value();
}

TEST(AddressRange, ParsesWhatProgramsAndProcPrint) {
  const auto text = [](std::string_view given) {
    const StatusOr<AddressRange> range = AddressRange::Parse(given);
    return range.ok() ? fmt::format("{:x}-{:x}", range->start, range->end) : "refused";
  };
  for (const char* same :
       {"0x1000+8K", "4096+8192", "0x1000+0x2000", "1000-3000", "0x1000-0x3000"}) {
    EXPECT_EQ(text(same), "1000-3000") << same;
  }
  for (const char* bad : {"", "0x1000", "0x1000+", "+4K", "0x1000+0", "3000-1000", "x+1", "1+-1",
                          "0xffffffffffffffff+2"}) {
    EXPECT_EQ(text(bad), "refused") << bad;
  }
  std::mt19937_64 random(1);
  for (int round = 0; round < 1000; ++round) {
    const uint64_t start = random() >> 2;
    const AddressRange range{start,
                             start + ((random() >> 44) + 1) * (uint64_t{1} << random() % 30)};
    ASSERT_EQ(text(range.ToText()), fmt::format("{:x}-{:x}", range.start, range.end));
  }
}

std::vector<DensityRun> RunsOf(const std::map<uint64_t, uint64_t>& samples, uint64_t pages) {
  std::vector<PageCount> counts;
  for (const auto& [page, count] : samples) counts.push_back({page, count});
  return FindDensityRuns(counts, 0, pages);
}

TEST(DensityRuns, ChanceAloneMakesNoEdge) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 60; ++round) {
    const uint64_t pages = 1 + random() % (uint64_t{4} << round % 20);
    std::map<uint64_t, uint64_t> samples;
    for (int left = 1 + random() % 5000; left > 0; --left) ++samples[random() % pages];
    EXPECT_EQ(RunsOf(samples, pages).size(), 1) << "round " << round;
  }
}

TEST(DensityRuns, AHotRangeIsFoundWhereverItIs) {
  constexpr uint64_t kPages = 1 << 20;
  std::mt19937_64 random(2);
  for (int round = 0; round < 20; ++round) {
    const uint64_t length = 1 + random() % (kPages / 10 >> round % 16);
    const uint64_t first = random() % (kPages - length);
    std::map<uint64_t, uint64_t> samples;
    // The last round has so many pages that they start in groups.
    for (int left = round == 19 ? 40000 : 3000; left > 0; --left) {
      ++samples[random() % kPages];
      ++samples[first + random() % length];
    }
    const std::vector<DensityRun> runs = RunsOf(samples, kPages);
    ASSERT_LE(runs.size(), 3) << "round " << round;
    const DensityRun hot = std::ranges::max(runs, {}, &DensityRun::density);
    EXPECT_NEAR(hot.first_page, first, 0.01 * length) << "round " << round;
    EXPECT_NEAR(hot.end_page, first + length, 0.01 * length) << "round " << round;
  }
}

TEST(MemoryRegions, TheHotSetLeadsEvenWithFewerSamplesOrADenserStack) {
  MemoryStory story;
  story.Scatter(kLargeTable, 0, 4 * kGiB, 6000);
  story.Scatter(kLargeTable, kGiB, 128 * kMiB, 3000);
  story.Scatter(kStack, 32 * kPage, kPage, 300);
  const std::vector<Json> regions = story.Regions();
  ASSERT_EQ(regions.size(), 4);
  EXPECT_NEAR(StartOf(regions[0]), kTable + kGiB, kMiB);
  EXPECT_NEAR(regions[0]["length"].get<double>(), 128 * kMiB, kMiB);
  EXPECT_EQ(regions[0]["hot"], true);
  EXPECT_EQ(regions[0]["functions"][0]["function"], "update");
  EXPECT_EQ(regions[1]["mapping"], "[stack]");
  EXPECT_EQ(regions[2]["hot"], false);
  EXPECT_THAT(story.Report("", "text"), HasSubstr("# Hot set: 12"));
}

TEST(MemoryRegions, AStallDoesNotCutAHotSetButAHotterCoreDoes) {
  for (const auto& [core_samples, regions_of_hot_set] : {std::pair(100, 1), {3000, 3}}) {
    MemoryStory story;
    story.Scatter(kLargeTable, 0, 4 * kGiB, 4000);
    story.Scatter(kLargeTable, kGiB, 20 * kMiB, 5000);
    story.Scatter(kLargeTable, kGiB + 10 * kMiB, kPage, core_samples);
    EXPECT_EQ(std::ranges::count_if(story.Regions(),
                                    [](const Json& region) { return region["hot"] == true; }),
              regions_of_hot_set);
  }
}

TEST(MemoryRegions, AUniformTableAndAStackAreNoHotSet) {
  MemoryStory story;
  story.Scatter(kLargeTable, 0, 4 * kGiB, 6000);
  // Such a difference can come from the pages behind a table, and is measured well.
  story.Scatter(kLargeTable, 0, 2 * kGiB, 1500);
  story.Scatter(kStack, 32 * kPage, kPage, 300);
  EXPECT_EQ(story.Regions().at(0)["length"], 4 * kGiB);
  EXPECT_THAT(story.Report("", "text"), HasSubstr("# No hot set"));
}

TEST(MemoryRegions, TooFewAddressesGiveNoVerdict) {
  MemoryStory few;
  few.Scatter(kLargeTable, 0, 4 * kGiB, 22);
  EXPECT_THAT(few.Report("", "text"), HasSubstr("that takes 200 addresses, and there are 22."));

  MemoryStory rare;
  rare.Scatter(kLargeTable, 0, 4 * kGiB, 100);
  rare.Scatter(kStack, 32 * kPage, kPage, 300);
  for (int i = 0; i < 10'000; ++i) rare.Touch({"", 0, 0}, 0);
  EXPECT_THAT(rare.Report("", "text"), HasSubstr("under 5% of the samples gave an address"));
  EXPECT_EQ(rare.Regions().at(0)["hot"], false);
}

TEST(MemoryRegions, AHotSetCanBeAWholeMappingOrAllThatIsUsedOfOne) {
  MemoryStory apart;
  apart.Scatter(kLargeTable, 0, 4 * kGiB, 1000);
  apart.Scatter({"/data", 0x10000000, 64 * kMiB}, 0, 64 * kMiB, 1000);
  EXPECT_EQ(apart.Regions().at(0)["mapping"], "/data");
  EXPECT_EQ(apart.Regions().at(0)["hot"], true);
  MemoryStory alone;
  alone.Scatter(kLargeTable, kGiB, 64 * kMiB, 1000);
  ASSERT_EQ(alone.Regions().size(), 1);
  EXPECT_EQ(alone.Regions()[0]["hot"], true);
}

TEST(MemoryRegions, AGrowingHeapIsOneRegionAndProcessesStayApart) {
  MemoryStory story;
  for (uint64_t page = 0; page < 50; ++page) {
    story.Touch({"[heap]", 0x100000, (page + 1) * kPage}, page * kPage);
  }
  story.Touch({"[heap]", 0x100000, kPage}, 0, "child", 8);
  EXPECT_THAT(
      Lines(story.Report("regions", "csv", {{"limit", "5"}})),
      ElementsAre("pid,start,length,samples,share,hot,sampled_pages,weight,comm,mapping,functions",
                  testing::StartsWith("7,0x100000,204800,50,0.98"),
                  testing::EndsWith(",false,1,0,gups,[heap],child")));
}

TEST(MemoryPages, ALargePageIsCountedOnceHoweverManyMappingsShareIt) {
  MemoryStory story;
  story.Touch(kSmallTable, 0, "fill");
  story.Touch(kSmallTable, kPage);
  story.Touch(kSmallTable, kPage + 8);
  story.Touch({"/lib", kTable + kMiB, kPage}, 0, "read");
  EXPECT_THAT(Lines(story.Report("pages", "csv", {{"limit", "1"}})),
              ElementsAre("pid,start,length,samples,share,weight,comm,mapping,functions",
                          "7,0x7f0000001000,4096,2,0.5,0,gups,[anon],update"));
  EXPECT_THAT(
      Lines(story.Report("pages", "csv", {{"page-size", "2M"}})),
      ElementsAre(testing::_,
                  "7,0x7f0000000000,2097152,4,1,0,gups,[anon],\"update 50%, fill 25%, read 25%\""));
}

const Options kRanges = {{"range", "0x7f0000000000+400K"}, {"hot", "0x7f000005a000+40K"}};

TEST(MemoryGrowth, EachSecondIsCumulativeAndPagesAreWhole) {
  MemoryStory story;
  story.Touch(kStack, 0);
  story.At(400);
  story.Touch(kSmallTable, 90 * kPage - 1);
  story.Touch(kSmallTable, 90 * kPage);
  story.At(1399);
  story.Touch(kSmallTable, 91 * kPage - 1);
  story.Touch(kSmallTable, 0);
  story.At(3400);
  story.Touch(kSmallTable, 100 * kPage - 1);
  EXPECT_THAT(
      Lines(story.Report("growth", "text", kRanges)),
      ElementsAre(
          "seconds,samples,hot_samples,hot_sample_ratio,hot_pages,hot_page_ratio,hot_page_coverage",
          "1,4,2,0.5,1,0.25,0.01", "2,4,2,0.5,1,0.25,0.01", "3,4,2,0.5,1,0.25,0.01",
          "4,5,3,0.6,2,0.4,0.02", "overall,5,3,0.6,2,0.4,0.02"));
}

TEST(MemoryGrowth, LongGapsGiveBoundedRowsWithTheirTrueSeconds) {
  constexpr uint64_t kMonthMs = uint64_t{30} * 86400 * 1000;
  MemoryStory story;
  for (const uint64_t months : {0, 1, 100}) {
    story.At(months * kMonthMs);
    story.Touch(kSmallTable, 0);
  }
  const std::string report = story.Report("growth", "csv", kRanges);
  EXPECT_EQ(Lines(report).size(), 1 + 10'000 + 3 + 1);
  EXPECT_THAT(report, testing::EndsWith("\n10001,1,0,0,0,0,0\n2592001,2,0,0,0,0,0\n"
                                        "259200001,3,0,0,0,0,0\noverall,3,0,0,0,0,0\n"));
}

TEST(MemoryReports, AnEmptyRunSaysSoInEveryView) {
  MemoryStory story;
  EXPECT_THAT(Lines(story.Report("growth", "csv", kRanges)),
              ElementsAre(testing::_, "overall,0,0,,0,,0"));
  EXPECT_EQ(story.Report("samples", "text"),
            "pid,tid,time,event,addr,phys_addr,weight,data_source,node\n");
  EXPECT_THAT(story.Report("regions", "text"), HasSubstr("# No samples"));
  EXPECT_THAT(story.Report("pages", "text"), HasSubstr("# No samples"));
  EXPECT_THAT(story.Report("", "html"), HasSubstr("No samples"));
  EXPECT_EQ(rig::OnlyRowOfType(story.Report("", "json"), "memory")["address_share"], nullptr);
}

TEST(MemoryReports, SamplesWithoutAnAddressOrOutOfRangeAreAccountedFor) {
  MemoryStory story;
  story.Touch({"", 0, 0}, 0);
  story.Scatter(kStack, 0, kPage, 3);
  EXPECT_THAT(
      story.Report("", "text", kRanges),
      HasSubstr("4 samples; 3 (75.0%) gave an address; 0 (0.0%) are in 0x7f0000000000+400K"));
}

TEST(MemoryReports, WrongOptionsAreRefusedWithTheCure) {
  MemoryStory story;
  EXPECT_THAT(story.Report("growth", "csv"), HasSubstr("needs --range and --hot"));
  EXPECT_THAT(story.Report("growth", "csv", {kRanges[0], {"hot", "0x7f000005a000+44K"}}),
              HasSubstr("--hot 0x7f000005a000+44K is not inside --range"));
  EXPECT_THAT(story.Report("pages", "csv", {{"page-size", "3K"}}), HasSubstr("power of two"));
  EXPECT_THAT(story.Report("samples", "csv", {{"fields", "adr"}}), HasSubstr("did you mean addr"));
  EXPECT_THAT(story.Report("pages", "csv", {{"fields", "addr"}}), HasSubstr("--view samples"));
}

TEST(MemoryReports, HostsAreLabelledAndNeverAddedUp) {
  MemoryStory first;
  MemoryStory second;
  second.header().mutable_host()->set_name("web2");
  first.Touch(kSmallTable, 0);
  second.Touch(kSmallTable, 0);
  const Arguments arguments;
  Output out;
  EventStory::Play({&first, &second}, *MakeReports({arguments, first.header().spec(), Format::kCsv,
                                                    "pages", out, true, 2})
                                           ->front());
  EXPECT_THAT(Lines(out.contents()),
              ElementsAre(testing::StartsWith("host,pid,"),
                          "web1,7,0x7f0000000000,4096,1,1,0,gups,[anon],update",
                          "web2,7,0x7f0000000000,4096,1,1,0,gups,[anon],update"));
}

}  // namespace
}  // namespace tracerd
