// What decides who an HTTP caller is, and what is hidden from them.
#include "daemon/metrics/http_access.h"

#include <numeric>
#include <random>

#include "daemon/policy/kernel_addresses.h"
#include "lib/analysis/memory/memory_sample.h"
#include "lib/http/loopback.h"
#include "lib/stream/batch_builder.h"
#include "lib/stream/schema.h"
#include "tests/rig/rig.h"

namespace tracerd {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Loopback, OnlyLocalhostAndItsNumbersNameIt) {
  for (const char* host : {"localhost", "LocalHost:9471", "127.0.0.1", "127.8.9.1:80", "[::1]",
                           "[::1]:9471", "[::ffff:127.0.0.1]:1"}) {
    EXPECT_TRUE(NamesLoopback(host)) << host;
  }
  for (const char* host : {"", "example.org", "localhost.example.org", "127.0.0.1.example.org:80",
                           "localhost:x", "0.0.0.0:1", "[::]:1", "[", "128.0.0.1"}) {
    EXPECT_FALSE(NamesLoopback(host)) << host;
  }
}

TEST(Loopback, APeerThatHasClosedItsSocketIsNobody) {
  const Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in any_port{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&any_port), sizeof(any_port)),
            0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  const SocketAddress address = SocketAddress::OfSelf(listener.get()).value();
  Fd client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ASSERT_EQ(connect(client.get(), address.get(), address.size), 0);
  const Fd served(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  EXPECT_EQ(LoopbackPeerUser(served.get()).value(), geteuid());
  client.Reset();
  EXPECT_EQ(LoopbackPeerUser(served.get()).value(), std::nullopt);
}

TEST(HttpToken, AFileAsEditorsSaveItGivesTheTokenOrTheCause) {
  const rig::TempDir folder;
  const auto read = [&](std::string_view text, mode_t mode = 0640) {
    const StatusOr<std::string> token = ReadToken(folder.Write(HexBytes(text) + "t", text, mode));
    return token.ok() ? *token : MessageOf(token.status());
  };
  for (const char* text : {"s3cret", "s3cret\n", "\xef\xbb\xbfs3cret\r\n\r\n"}) {
    EXPECT_EQ(read(text), "s3cret");
  }
  for (const std::string_view text : {"", "\n", "a b", "\xff\xfes"}) {
    EXPECT_THAT(read(text), HasSubstr("one word in ASCII"));
  }
  EXPECT_THAT(read("open", 0644), HasSubstr("chmod o="));
}

TEST(HttpAccessRules, OnlyRulesThatIncludeMetricsCount) {
  AccessRules rules;
  rules.Set({{"root", Scope::kHost},
             {"*", Scope::kOwn},
             {"4001", Scope::kOwn},
             {"4001", Scope::kMetrics},
             {"@4002", Scope::kHost},
             {"scraper", Scope::kMetrics}},
            {{"fleet-*", Scope::kMetrics, "0"}, {"ada", Scope::kOwn, "0"}});
  EXPECT_TRUE(rules.UserMayReadMetrics(0));
  EXPECT_TRUE(rules.UserMayReadMetrics(4001));
  EXPECT_FALSE(rules.UserMayReadMetrics(4002));
  for (const char* name : {"fleet-1", "scraper"})
    EXPECT_TRUE(rules.CertificateMayReadMetrics({name}));
  for (const char* name : {"ada", "root", "other"})
    EXPECT_FALSE(rules.CertificateMayReadMetrics({name}));
}

TEST(Scrape, AnyoneGetsNoSeriesThatNamesATaskOrAProgram) {
  constexpr MetricName kMetric = {"m", MetricName::kGauge, "A metric."};
  Scrape scrape(100, Audience::kAnyone);
  for (const char* label : {"comm", "pid", "caller", "function", "program", "new"}) {
    scrape.Add(kMetric, {{"session", "s"}, {label, "secret"}}, 1);
  }
  for (const char* event : {"uprobe:secret:f", "uretprobe:/bin/secret:f", "usdt:secret:a:b"}) {
    scrape.Add(kMetric, {{"event", event}}, 1);
  }
  scrape.Add(kMetric, {{"event", "cycles"}, {"cpu", "1"}}, 7);
  EXPECT_THAT(scrape.Text(), testing::AllOf(Not(HasSubstr("secret")), HasSubstr("cpu=\"1\"} 7\n"),
                                            HasSubstr("tracerd_scrape_restricted 1\n")));
}

std::vector<uint64_t> ValuesOf(const v1::Column& column, size_t rows) {
  std::vector<uint64_t> values(rows);
  std::ranges::copy(column.deltas(), values.begin());
  std::partial_sum(values.begin(), values.end(), values.begin());
  return values;
}

class KernelAddressFilterTest : public testing::Test {
 protected:
  const v1::Batch& Filtered() {
    builder_.Flush(1);
    KernelAddressFilter().Apply(message_);
    return message_.batch();
  }

  v1::StreamMessage message_;
  BatchBuilder builder_{
      0, [this](const v1::Batch& batch, uint64_t /*rows*/) { *message_.mutable_batch() = batch; }};
};

TEST_F(KernelAddressFilterTest, AddressesBecomeZeroAndOtherValuesStay) {
  constexpr uint64_t kAddresses[] = {0xffffffff81000000, 0xffff888004a3c000, 0xff11000100000000,
                                     0xffff800008010000};
  constexpr uint64_t kOthers[] = {0, 7, 0x7ffd12345678, ~uint64_t{0}, -uint64_t{4095}};
  const auto table = builder_.AddTable(MakeSchema("event", "e", {{"value"}}));
  std::mt19937_64 random(1);
  std::vector<uint64_t> expected;
  for (int i = 0; i < 500; ++i) {
    const bool is_address = random() % 2 == 0;
    uint64_t* row = builder_.AddRow(table);
    row[0] = 0;
    row[1] = is_address ? kAddresses[random() % 4] + random() % 4096 : kOthers[random() % 5];
    expected.push_back(is_address ? 0 : row[1]);
  }
  EXPECT_EQ(ValuesOf(Filtered().tables(0).columns(1), expected.size()), expected);
}

TEST_F(KernelAddressFilterTest, SoDoThoseInTextInArraysAndInPhysicalMemory) {
  constexpr uint64_t kArray[] = {1, 0xffffffff81000000};
  builder_.String("at 0xffffffff81000000, not 0x7fffffffffff");
  builder_.String({reinterpret_cast<const char*>(kArray), sizeof(kArray)});
  builder_.AddKernelSymbol(0xffffffff81000000, 16, "f", "");
  uint64_t* row = builder_.AddRow(builder_.AddTable(MakeMemorySchema("mem:0xFFFFFFFF81000000")));
  std::fill_n(row, kMemoryMappingEnd + 1, 0);
  row[kMemoryAddress] = row[kMemoryPhysicalAddress] = 4096;
  const v1::Batch& batch = Filtered();
  EXPECT_THAT(
      batch.definitions().strings(),
      ElementsAre("at 0x0000000000000000, not 0x7fffffffffff", "\1" + std::string(15, '\0')));
  EXPECT_EQ(batch.definitions().kernel_symbols_size(), 0);
  EXPECT_EQ(batch.definitions().schemas(0).name(), "mem:0x0000000000000000");
  EXPECT_THAT(ValuesOf(batch.tables(0).columns(kMemoryAddress), 1), ElementsAre(4096));
  EXPECT_THAT(ValuesOf(batch.tables(0).columns(kMemoryPhysicalAddress), 1), ElementsAre(0));
}

}  // namespace
}  // namespace tracerd
