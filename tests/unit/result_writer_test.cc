// One result in its three formats, and the options that choose how it is written.
#include "lib/formats/result_writer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "client/reports/grouping.h"

namespace tracerd {
namespace {

std::string Written(Format format, std::string_view host) {
  Output out;
  ResultWriter result(out, format,
                      {.type = "t",
                       .columns = {"host", "name", "time_ns", "delta", "partial", "list",
                                   JsonOnly("at"), TextOnly("share")},
                       .table = {{"share", "SHARE", Style::kPercent},
                                 Optional("host", "HOST"),
                                 {"time_ns", "TIME", Style::kDuration},
                                 {"name", "NAME"}}});
  result.WriteHeader();
  result.WriteHeader();
  const Nested list{[](JsonWriter& json) { json.BeginArray().Number(1).EndArray(); }, "1"};
  result.Row(NonEmpty(host), ShownAs{"/a,b", "b"}, 1500U, -3, BitCell{true}, list, AddressCell{255},
             0.5);
  result.Put(NonEmpty(""), "=c", NullUnless(false, 0U))
      .Row(OnlyIf{false, 1}, false, list, std::nullopt, 1.0);
  result.EndTable("end\n");
  return std::string(out.contents());
}

TEST(ResultWriter, JsonHasTypedValuesAndNoKeyForAnAbsentCell) {
  EXPECT_EQ(Written(Format::kJson, "h"),
            R"({"type":"t","host":"h","name":"/a,b","time_ns":1500,"delta":-3,"partial":true,)"
            R"("list":[1],"at":"0xff"}
{"type":"t","name":"=c","time_ns":null,"partial":false,"list":[1],"at":null}
)");
}

TEST(ResultWriter, CsvHasOneHeaderAndACellInEveryColumn) {
  EXPECT_EQ(Written(Format::kCsv, "h"), R"(host,name,time_ns,delta,partial,list
h,"/a,b",1500,-3,1,1
,'=c,,,false,1
)");
}

TEST(ResultWriter, TextStylesASignedNumberLikeAnUnsignedOne) {
  Output out;
  ResultWriter result(out, Format::kText, {"row", {"n"}, {{"n", "N", Style::kCount}}});
  result.Row(int64_t{1234});
  result.Row(-5);
  result.EndTable();
  EXPECT_EQ(out.contents(), "    N\n1,234\n   -5\n");
}

TEST(ResultWriter, TextHasItsOwnOrderAndAnOptionalColumnOnlyWhereItIsUsed) {
  EXPECT_EQ(Written(Format::kText, ""), R"(  SHARE     TIME  NAME
 50.00%  1.50 us  b
100.00%        -  =c
end
)");
  EXPECT_THAT(Written(Format::kText, "h"), testing::StartsWith("  SHARE  HOST     TIME  NAME\n"));
}

TEST(FormatNames, EachNamesItsOwnFormat) {
  EXPECT_EQ(FormatNamed("pftrace"), Format::kPerfetto);
  EXPECT_EQ(FormatName(Format::kRecording), "tracer");
  EXPECT_EQ(FormatNamed("yaml"), Format::kUnknown);
}

TEST(Grouping, TakesTheKeysThatAReportListsOnceEach) {
  const auto parse = [](const char* keys, const std::vector<std::string>& known) {
    return Grouping::Parse({.options = {{"by", keys}}}, known);
  };
  EXPECT_THAT(parse("pid, host", {"pid"})->keys, testing::ElementsAre("pid", "host"));
  EXPECT_FALSE(parse("fd", {kByAnyField})->by_host());
  EXPECT_THAT(MessageOf(parse("hots", {kByHost}).status()), testing::HasSubstr("not one of host"));
  EXPECT_THAT(MessageOf(parse("fd,fd", {kByAnyField}).status()), testing::HasSubstr("twice"));
}

}  // namespace
}  // namespace tracerd
