// The profile formats that other programs read: pprof and SVG.
#include <gmock/gmock.h>
#include <google/protobuf/unknown_field_set.h>
#include <gtest/gtest.h>

#include "lib/analysis/profile_fold.h"
#include "lib/formats/flame_svg.h"
#include "lib/formats/pprof.h"
#include "tests/rig/process.h"
#include "tests/support/profile_builder.h"

namespace tracerd::rig {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

// Of one field of a protobuf message: each value's bytes, or its number as text.
std::vector<std::string> Values(const std::string& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  EXPECT_TRUE(fields.ParseFromString(message));
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.number() != number) continue;
    values.push_back(field.type() == google::protobuf::UnknownField::TYPE_VARINT
                         ? std::to_string(field.varint())
                         : field.length_delimited());
  }
  return values;
}

// From pprof's profile.proto.
enum { kSampleType = 1, kMapping = 3, kLocation, kFunction, kString, kPeriodType = 11, kPeriod };

std::string Pprof(const std::vector<ProfileBuilder*>& streams, const FoldOptions& options = {}) {
  ProfileFold fold(options);
  Feed(streams, fold);
  return OutputOf({"gzip", "-dc"}, {.input = EncodePprof(fold.Profiles()).value()});
}

std::vector<std::string> Types(const std::string& pprof, int field = kSampleType) {
  const std::vector<std::string> strings = Values(pprof, kString);
  std::vector<std::string> types;
  for (const std::string& type : Values(pprof, field)) {
    types.push_back(strings.at(std::stoi(Values(type, 1).at(0))) + "/" +
                    strings.at(std::stoi(Values(type, 2).at(0))));
  }
  return types;
}

TEST(Pprof, IdsCountFromOneInTheOrderOfTheirLists) {
  ProfileBuilder stream;
  stream.Samples(1, {"unseen", TestFrame("gone").In("/lib/a.so")}, {.comm = "other"});
  stream.Samples(2, {"main", TestFrame("parse").In("/lib/b.so")}).Samples(1, {"main", "emit"});
  const std::string pprof = Pprof({&stream}, {.filter = {.comms = {"app"}}});
  EXPECT_EQ(Values(pprof, kLocation).size(), 3);
  for (const int list : {kMapping, kLocation, kFunction}) {
    for (int id = 0; const std::string& entry : Values(pprof, list))
      EXPECT_THAT(Values(entry, 1), ElementsAre(std::to_string(++id))) << list;
  }
}

TEST(Pprof, TimeOnCpuHasOneNameAndOtherTypesAreIdentifiers) {
  const std::pair<StreamShape, std::vector<std::string>> cases[] = {
      {{.event = "task-clock:u"}, {"samples/count", "cpu/nanoseconds"}},
      {{.event = "cpu_core/cycles/", .unit = "events"},
       {"samples/count", "cpu/nanoseconds", "cpu_core_cycles_/count"}},
      {{.event = "off-cpu", .off_cpu = true}, {"samples/count", "off_cpu/nanoseconds"}},
      {{.event = "9p:9p_client_req", .unit = "events"},
       {"samples/count", "_9p_9p_client_req/count"}}};
  for (const auto& [shape, types] : cases) {
    ProfileBuilder stream(shape);
    const std::string pprof = Pprof({&stream.Samples(4, {"main"})});
    EXPECT_EQ(Types(pprof), types);
    EXPECT_THAT(Types(pprof, kPeriodType), ElementsAre(types[1]));
  }
}

TEST(Pprof, CyclesAreTurnedIntoTheTimeThatReportsShow) {
  ProfileBuilder stream({.event = "cycles", .unit = "events", .frequency = 1000});
  ProfileFold fold;
  Feed({&stream.Samples(4, {"main"}, {.period = 3'000'000})}, fold);
  const Profile profile = fold.Profiles().at(0);
  const uint64_t time_ns = profile.TimeNs(profile.total).value_or(0);
  ASSERT_NE(time_ns, profile.total.weight);
  const std::string pprof = OutputOf({"gzip", "-dc"}, {.input = *EncodePprof({&profile, 1})});
  EXPECT_THAT(Values(pprof, kPeriod), ElementsAre(std::to_string(time_ns / 4)));
}

std::string Svg(ProfileBuilder& stream, const FlameGraphOptions& options = {}) {
  ProfileFold fold;
  Feed({&stream}, fold);
  Output out;
  WriteFlameSvg(fold.Profiles(), options, out);
  return std::string(out.contents());
}

// A box's place, of a graph that is 1,180 wide and starts at (10, 64).
auto HasBox(const std::string& name, int x, int row, int width) {
  return ContainsRegex(fmt::format(R"(<title>{} [^<]*</title><rect x="{}.00" y="{}" width="{}.00")",
                                   name, 10 + x, 64 + 18 * row, width));
}

TEST(FlameSvg, BoxesHaveTheirSharesInTheOrderOfTheirNames) {
  ProfileBuilder stream;
  stream.Samples(2, {"main", "parse"}).Samples(1, {"main", "emit"}).Samples(1, {"idle"});
  EXPECT_THAT(Svg(stream),
              testing::AllOf(HasBox("app", 0, 0, 1180), HasBox("idle", 0, 1, 295),
                             HasBox("main", 295, 1, 885), HasBox("emit", 295, 2, 295),
                             HasBox("parse", 590, 2, 590), HasSubstr("2 samples, 50.00%")));
}

TEST(FlameSvg, AnInvertedOneStartsFromTheLeaves) {
  ProfileBuilder stream;
  stream.Samples(1, {"a", "leaf"}).Samples(3, {"b", "leaf"});
  EXPECT_THAT(Svg(stream, {.inverted = true}),
              testing::AllOf(HasBox("leaf", 0, 0, 1180), HasBox("b", 295, 1, 885)));
}

}  // namespace
}  // namespace tracerd::rig
