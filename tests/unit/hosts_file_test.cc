#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "client/connection/tls.h"
#include "tests/rig/files.h"

namespace tracerd {
namespace {

using testing::HasSubstr;

// The labels of the hosts, or the error.
std::string HostsOf(const std::string& option) {
  const auto hosts = RemoteHosts({.options = {{"host", option}}});
  if (!hosts.ok()) return MessageOf(hosts.status());
  std::string labels;
  for (const RemoteHost& host : *hosts) labels += host.label + " ";
  return labels;
}

std::string HostsOfFile(std::string_view text) {
  const rig::TempDir folder;
  return HostsOf("@" + folder.Write("hosts.txt", text));
}

TEST(Hosts, LetterCaseAndTheDefaultPortMakeNoSecondHost) {
  EXPECT_EQ(HostsOf("Web1,web1,WEB1:9470,web1:1,[FE80::1],fe80::1"), "Web1 web1:1 [FE80::1] ");
}

TEST(Hosts, AFileReadsTheSameHoweverItWasSaved) {
  std::mt19937 random(1);
  const auto pick = [&](const std::vector<std::string>& choices) {
    return choices[random() % choices.size()];
  };
  for (int round = 0; round < 100; ++round) {
    const std::string end = pick({"\n", "\r\n", "\r"});
    std::string text = pick({"", "\xef\xbb\xbf"});
    for (const char* host : {"web1", "db:1", "WEB1"}) {
      text += pick({"", end, "# a comment" + end}) + pick({"", " ", "\t"});
      text += host + pick({"", ",", " # web9"}) + end;
    }
    ASSERT_EQ(HostsOfFile(text), "web1 db:1 ") << testing::PrintToString(text);
  }
}

TEST(Hosts, AFileThatCannotBeReadIsNamedWithTheCause) {
  EXPECT_THAT(HostsOfFile(std::string("\xff\xfew\0\n\0", 6)),
              HasSubstr("hosts.txt: this is UTF-16"));
  EXPECT_THAT(HostsOfFile("web1\nweb2:http\n"), HasSubstr("hosts.txt:2: 'web2:http' is not HOST"));
}

}  // namespace
}  // namespace tracerd
