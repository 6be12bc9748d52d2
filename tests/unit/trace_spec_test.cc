#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "client/commands/trace.h"

namespace tracerd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(TraceSpec, AFilterBindsToTheEventsBeforeIt) {
  const v1::SessionSpec spec = TraceSpec({.options = {{"event", "a:b,kprobe:f(x,y)"},
                                                      {"filter", "x > 1"},
                                                      {"filter", "x < 5"},
                                                      {"event", "c:d"}}})
                                   .value();
  std::vector<std::string> selected;
  for (const v1::EventSelector& selector : spec.sources(0).events().select()) {
    selected.push_back(selector.name() + " " + selector.filter());
  }
  EXPECT_THAT(selected,
              ElementsAre("a:b (x > 1) && (x < 5)", "kprobe:f(x,y) (x > 1) && (x < 5)", "c:d "));
}

TEST(TraceSpec, APerfettoTraceOfNothingElseHasTheSchedulingEvents) {
  EXPECT_TRUE(TraceSpec({.options = {{"output", "A.PFTRACE"}}}).ok());
  EXPECT_TRUE(TraceSpec({.options = {{"format", "pftrace"}, {"output", "a"}}}).ok());
  // A file's extension comes before --format.
  EXPECT_FALSE(TraceSpec({.options = {{"format", "pftrace"}, {"output", "a.txt"}}}).ok());
}

TEST(TraceSpec, RefusesWhatMakesNoSense) {
  const auto refusal = [](std::vector<Arguments::Given> options) {
    return MessageOf(TraceSpec({.options = std::move(options)}).status());
  };
  EXPECT_THAT(refusal({}), HasSubstr("nothing to trace"));
  EXPECT_THAT(refusal({{"filter", "x"}, {"event", "a:b"}}), HasSubstr("put -e first"));
  EXPECT_THAT(refusal({{"event", "a:b"}, {"depth", "2"}}), HasSubstr("--depth needs --graph"));
  EXPECT_THAT(refusal({{"function", "f"}, {"graph", "g"}}), HasSubstr("give one of them"));
  EXPECT_THAT(refusal({{"event", "a:\xff"}}), HasSubstr("not valid UTF-8"));
}

}  // namespace
}  // namespace tracerd
