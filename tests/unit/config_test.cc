#include "daemon/service/config.h"

#include <random>

#include "client/commands/time_bound.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/spec/toml.h"
#include "tests/rig/rig.h"

namespace tracerd {
namespace {

using ::testing::HasSubstr;

StatusOr<config::Config> Load(std::string_view text) {
  const rig::TempDir temp;
  return LoadConfig(temp.Write("d.toml", text));
}

TEST(Config, CrlfABomAndEverySpellingOfASizeAreReadAsMeant) {
  for (const char* size : {"\"16M\"", "'16MiB'", "\"16 mb\"", "16777216"}) {
    const auto config =
        Load(fmt::format("\xef\xbb\xbf# limits\r\n[limits.own]\r\nbuffer = {}\r\n", size));
    ASSERT_EQ(config.status(), OkStatus());
    EXPECT_EQ(LimitsOf(*config, 1 << 20).own[static_cast<size_t>(Resource::kBuffer)], 16 * kMiB);
  }
}

TEST(Config, EachLimitHasItsOwnKey) {
  for (size_t i = 0; i < kResourceCount; ++i) {
    const auto config =
        Load(fmt::format("limits.host.{} = 3", ResourceName(static_cast<Resource>(i))));
    ASSERT_EQ(config.status(), OkStatus());
    Amounts expected = QuotaLimits::Defaults().host;
    expected[i] = 3;
    EXPECT_EQ(LimitsOf(*config, 1 << 20).host, expected);
  }
}

TEST(Config, AnErrorNamesTheFileLineAndKey) {
  const std::pair<const char*, const char*> cases[] = {
      {"\n[limits.own]\nsesions = 3",
       "d.toml:3: limits.own.sesions: unknown key; did you mean sessions?"},
      {"[limits.own]\nbuffer = '16 cats'", "d.toml:2: limits.own.buffer: '16 cats' is not a size"},
      {"[limits.own]\nbuffer = 16M", "d.toml:2: buffer = 16M: "},
      {"limits.own.fds = -1", "d.toml:1: limits.own.fds: needs a whole number"},
      {"\n\nlog_level = 'loud'", "d.toml:3: log_level: must be one of"},
      {"[access]\nhost = 'a, b'", "d.toml:2: access.host: 'a, b' is not a user"},
      {"[http]\nlisten = '0.0.0.0:1'", "d.toml:2: http.listen: must be a loopback address"},
      {"[remote]\nlisten = '127.0.0.1:1'", "d.toml:1: remote.ca: is needed"},
      {"[[remote.identities]]\nname = 'a'\nscope = 'own'",
       "d.toml:1: remote.identities[0].user: is needed"},
      {"[[sessions]]\nname = 'a'\nduration = 5",
       "d.toml:3: sessions[0].duration: needs a time with its unit"},
      {"\n[[sessions]]\nname = 'a'", "d.toml:2: sessions[0]: a session needs from 1 to"},
      {"[[sessions]]\n[[sessions.sources]]\ncounters = {}\nsamples = {}",
       "d.toml:4: sessions[0].sources[0].samples: cannot"},
      {"\xff\xfes", "d.toml:1: this is UTF-16"}};
  for (const auto& [text, message] : cases)
    EXPECT_THAT(MessageOf(Load(text).status()), HasSubstr(message));
}

TEST(Config, AnEmptyListReplacesTheDefault) {
  EXPECT_EQ(Load("")->access().own_size(), 1);
  EXPECT_EQ(Load("access.own = []")->access().own_size(), 0);
}

constexpr char kSpec[] = R"(duration = "90s"
name = "a"
keep = "2m"
keep_bytes = "2M"

[target]
pids = [1, 2]

[[sources]]
trigger = true

[sources.events]

[[sources.events.select]]
name = "sched:*"
filter = "comm == \"a\\b\u000a\""

[[sources]]

[sources.counters]
)";

TEST(SpecToml, PrintsWhatItParsed) {
  v1::SessionSpec spec;
  ASSERT_EQ(ParseToml(kSpec, "s.toml", spec).status(), OkStatus());
  EXPECT_EQ(spec.keep_ns(), 120 * kSecond);
  EXPECT_EQ(spec.keep_bytes(), 2 * kMiB);
  EXPECT_EQ(ToToml(spec), kSpec);
}

TEST(SpecToml, GarbledTextIsRefusedOrSurvivesARoundTrip) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string text = kSpec;
    text[random() % text.size()] =
        static_cast<char>(random() % 2 ? random() : text[random() % text.size()]);
    v1::SessionSpec spec;
    if (const auto places = ParseToml(text, "s.toml", spec); !places.ok()) {
      ASSERT_THAT(MessageOf(places.status()), testing::StartsWith("s.toml:"));
      continue;
    }
    v1::SessionSpec again;
    ASSERT_EQ(ParseToml(ToToml(spec), "s.toml", again).status(), OkStatus()) << text;
    ASSERT_EQ(again.SerializeAsString(), spec.SerializeAsString()) << text;
  }
}

TEST(SpecToml, KeysThatNestAcrossLinesAreRefusedBeforeTheyFillTheStack) {
  std::string key = "a";
  for (int i = 0; i < 999; ++i) key += ".a";
  std::string text = R"(x = ["\"", '\', """#"""", # ")"
                     "\n";
  for (int i = 0; i < 120; ++i) text += "{" + key + " = [\n";
  v1::SessionSpec spec;
  EXPECT_THAT(MessageOf(ParseToml(text, "s.toml", spec).status()),
              testing::StartsWith("s.toml:3: the keys nest more than 1000 deep"));
}

TEST(SpecToml, AnyNumberOfShallowDottedKeysIsRead) {
  std::string tables;
  std::string list = "sources = [\n";
  for (int i = 0; i < 5000; ++i) {
    tables += "[[sources]]\nevents.select.name = 'a:b'\n";
    list += "{events.select.name = 'a:b'},";
  }
  for (const std::string& text : {tables, list + "]"}) {
    v1::SessionSpec spec;
    ASSERT_EQ(ParseToml(text, "s.toml", spec).status(), OkStatus());
    EXPECT_EQ(spec.sources_size(), 5000);
  }
}

TEST(SpecToml, APrintedSpecReadsBackHoweverManyDotsItsTextHas) {
  v1::SessionSpec spec;
  for (int i = 0; i < 5000; ++i) spec.mutable_target()->add_command("file.c");
  v1::SessionSpec again;
  ASSERT_EQ(ParseToml(ToToml(spec), "s.toml", again).status(), OkStatus());
  EXPECT_EQ(again.target().command_size(), 5000);
}

TEST(SpecToml, ALetterBeyondAsciiIsNeverTakenForWhiteSpace) {
  for (const std::string letter : {"µ", "é", "Ж", "あ", "ﻰ"}) {
    v1::SessionSpec spec;
    EXPECT_THAT(MessageOf(ParseToml(letter + "name = 'a'", "s.toml", spec).status()),
                testing::StartsWith("s.toml:1:"));
    ASSERT_EQ(ParseToml("name = \"\"\"\\\n " + letter + "\"\"\"", "s.toml", spec).status(),
              OkStatus());
    EXPECT_EQ(spec.name(), letter);
  }
}

TEST(TimeBound, OffsetsAndWallClockTimes) {
  // It starts at 2026-03-01T23:59:50Z.
  const RecordedSpan span{100 * kSecond, 130 * kSecond, int64_t{1772409590 - 100} * 1'000'000'000};
  const std::pair<const char*, uint64_t> cases[] = {{"5s", 105'000},
                                                    {"-5s", 125'000},
                                                    {"2026-03-01T23:59:55.5Z", 105'500},
                                                    {"2026-03-02 01:00+01:00", 110'000},
                                                    {"00:00:05Z", 115'000},
                                                    {"@1772409591.25", 101'250}};
  for (const auto& [text, time_ms] : cases)
    EXPECT_EQ(ParseTimeBound(text, span).value_or(0), time_ms * kMillisecond) << text;
  for (const char* text : {"", "5", "noon", "25:00", "2026-13-01", "10:00 tomorrow"}) {
    EXPECT_FALSE(ParseTimeBound(text, span).ok()) << text;
  }
}

TEST(Quotas, PlainUsersTogetherLeaveHalfForScopeHost) {
  QuotaLimits limits = QuotaLimits::Defaults();
  limits.own[0] = 3;
  limits.total[0] = 8;
  Quotas quotas(limits);
  const Caller first{.uid = 1, .scope = Scope::kOwn};
  const Caller second{.uid = 2, .scope = Scope::kOwn};
  auto held = quotas.Acquire(first, Resource::kSessions, 3);
  EXPECT_THAT(MessageOf(quotas.Acquire(first, Resource::kSessions, 1).status()),
              HasSubstr("limits.own.sessions"));
  EXPECT_EQ(quotas.Available(second, Resource::kSessions), 1);
  EXPECT_EQ(quotas.Available({.uid = 0, .scope = Scope::kHost}, Resource::kSessions), 5);
  *held = {};
  EXPECT_EQ(quotas.InUse(Resource::kSessions), 0);
}

TEST(Quotas, OnePlainUserMayTakeHalfOfASmallTotalButNotTheRoomOfTheOthers) {
  Quotas quotas(LimitsOf(DefaultConfig(), 20'000));
  const Caller first{.uid = 1, .scope = Scope::kOwn};
  ASSERT_EQ(quotas.Available(first, Resource::kFds), 7500);
  const auto held = quotas.Acquire(first, Resource::kFds, 7500);
  EXPECT_EQ(quotas.Available(first, Resource::kFds), 0);
  EXPECT_EQ(quotas.Available({.uid = 2, .scope = Scope::kOwn}, Resource::kFds), 1875);
  EXPECT_EQ(quotas.Available({.uid = 0, .scope = Scope::kHost}, Resource::kFds), 7500);
}

}  // namespace
}  // namespace tracerd
