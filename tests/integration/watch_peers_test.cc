// Each view of `tracerctl watch`, on the whole host, beside its counterpart in libbpf-tools.
#include <deque>
#include <regex>

#include "lib/base/text.h"
#include "tests/support/watching.h"

namespace tracerd::rig {
namespace {

struct Peer {
  Args command;
  // In its output once it is attached.
  std::string title;
  // Its lines that stand for the same events as ours that match `ours`.
  std::string line;
  Json ours;
  size_t count;
};

// A peer's buffer is small, and overflows when the guest is held up. It then says by how much.
size_t LostBy(const Process& peer) {
  static const std::regex kReport("[Ll]ost ([0-9]+) events");
  const std::string err = peer.err();
  size_t lost = 0;
  for (std::sregex_iterator at(err.begin(), err.end(), kReport), end; at != end; ++at) {
    lost += std::stoul(at->str(1));
  }
  return lost;
}

class ReleaseGuestWatching : public WatchTest {
 protected:
  void ExpectAgreement(const Args& options, const Args& work, const std::vector<Peer>& peers) {
    std::deque<Process> running;
    for (const Peer& peer : peers) {
      ASSERT_TRUE(
          running.emplace_back(Args{"stdbuf", "-oL"} + peer.command).WaitForOut(peer.title));
    }
    const auto events = WatchDuring(kRoot, options, [&] {
      EXPECT_EQ(RunProgram(Args{watched_} + work, {.timeout = std::chrono::minutes(5)}).status, 0);
    });
    for (size_t i = 0; const Peer& peer : peers) {
      const Process& process = running[i++];
      const std::regex pattern(peer.line);
      const auto count_lines = [&]() -> size_t {
        const std::string out = process.out();
        return std::ranges::count_if(Lines(out), [&](std::string_view line) {
          return std::regex_search(line.begin(), line.end(), pattern);
        });
      };
      EXPECT_TRUE(WaitUntil([&] { return count_lines() + LostBy(process) == peer.count; },
                            std::chrono::seconds(10)))
          << peer.command[0] << " has " << count_lines() << "\n"
          << process.err().substr(0, 1000) << process.out().substr(0, 1000);
      EXPECT_MATCHING(peer.count, events, peer.ours);
    }
  }
};

TEST_F(ReleaseGuestWatching, ExecSeesTenThousandShortProcesses) {
  ExpectAgreement(
      {"exec"}, {"spawn", "10000"},
      {{{"execsnoop"}, "PCOMM", "^watched ", {{"event", "exec"}, {"comm", "watched"}}, 10001},
       {{"exitsnoop"}, "PCOMM", "^watched .* code 2", {{"comm", "watched"}, {"status", 2}}, 3333}});
}

TEST_F(ReleaseGuestWatching, Open) {
  ExpectAgreement(
      {"open"}, {"open", temp_.Path("file")},
      {{{"opensnoop"}, "PATH", " -1 +2 .*/file", {{"comm", "watched"}, {"errno", "ENOENT"}}, 1}});
}

TEST_F(ReleaseGuestWatching, Tcp) {
  ExpectAgreement({"tcp"}, {"tcp", "100"},
                  {{{"tcpconnect"}, "DPORT", " watched ", {{"event", "connect"}}, 101},
                   {{"tcplife"},
                    "LPORT",
                    " 0\\.98 +2\\.93 ",
                    {{"sent_bytes", 1000}, {"received_bytes", 3000}},
                    100}});
}

// Debian 12's biosnoop loads on neither of the guests' kernels.
TEST_F(ReleaseGuestWatching, Disk) {
  Process peer({"stdbuf", "-oL", "biolatency", "-d", "vda"});
  ASSERT_TRUE(peer.WaitForOut("Tracing"));
  WatchDuring(kRoot, {"disk"}, [&] { OutputOf({watched_, "disk", "200", "/dev/vda"}); });
  const std::string histogram = peer.Stop().out;
  // Its lines are as "64 -> 127 : 2 |**|", in microseconds.
  uint64_t their_count = 0, our_count = 0, our_us = 0, least_us = 0, most_us = 0;
  for (const std::string_view line : Lines(histogram)) {
    const std::vector<std::string_view> words = Words(line);
    if (words.size() < 5 || words[1] != "->") continue;
    const auto number = [&](int i) { return ParseInteger<uint64_t>(words[i]).value(); };
    their_count += number(4);
    least_us += number(4) * number(0);
    most_us += number(4) * (number(2) + 1);
  }
  for (const Json& row : RowsOfType(outcome_.out, "disk_latency")) {
    our_count += row["count"].get<uint64_t>();
    our_us += row["sum_ns"].get<uint64_t>() / 1000;
  }
  EXPECT_EQ(our_count, 300);
  EXPECT_EQ(their_count, 300) << histogram;
  // Each tool's times leave out some of the other's programs, which are slow under emulation.
  EXPECT_GT(our_us, least_us * 3 / 4) << histogram;
  EXPECT_LT(our_us, most_us * 5 / 4) << histogram;
}

TEST_F(ReleaseGuestWatching, Signal) {
  ExpectAgreement(
      {"signal"}, {"signal"},
      {{{"sigsnoop"}, "TPID", " watched +15 ", {{"sender", "watched"}, {"signal", "SIGTERM"}}, 1}});
}

}  // namespace
}  // namespace tracerd::rig
