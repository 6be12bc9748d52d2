#include <elf.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "daemon/kernel/probes/pairing.h"
#include "lib/binary/probe_points.h"

namespace tracerd {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Pairing : public testing::Test, public CallPairing::Sink {
 protected:
  void OnReturned(const OpenCall& call) override { returned_.push_back(call.function); }
  void OnUnfinished(const OpenCall& call) override { unfinished_.push_back(call.function); }

  static constexpr CallStackId kThread{1, 1};
  std::vector<uint32_t> returned_, unfinished_;
};

TEST_F(Pairing, AnExitEndsOnlyTheCallAtItsPosition) {
  for (const auto exits : {CallPairing::kInstructions, CallPairing::kUserReturnProbes}) {
    CallPairing pairing(exits, *this);
    for (uint32_t i = 0; i < 3; ++i) pairing.Enter(kThread, {.function = i, .position = 100 - i});
    EXPECT_FALSE(pairing.Exit({2, 2}, 100, 0));
    EXPECT_FALSE(pairing.Exit(kThread, 50, 0));
    EXPECT_TRUE(pairing.Exit(kThread, 100, 0));
    pairing.EndThread(kThread.pid, kThread.tid);
    EXPECT_THAT(std::exchange(returned_, {}), ElementsAre(0));
    EXPECT_THAT(std::exchange(unfinished_, {}), testing::UnorderedElementsAre(2, 1));
  }
}

TEST_F(Pairing, FibersOverlapAndChangeThreads) {
  CallPairing pairing(CallPairing::kInstructions, *this);
  for (uint32_t i = 0; i < 3; ++i) pairing.Enter(kThread, {.function = i, .position = 9000 * i});
  EXPECT_TRUE(pairing.Exit(kThread, 9000, 0));
  EXPECT_TRUE(pairing.Exit({1, 2}, 18000, 0));
  EXPECT_TRUE(pairing.Exit(kThread, 0, 0));
  pairing.EndAll();
  EXPECT_THAT(returned_, ElementsAre(1, 2, 0));
  EXPECT_THAT(unfinished_, IsEmpty());
}

TEST_F(Pairing, AnotherFunctionsJumpDoesNotEndACallThatWasThrownOutOf) {
  CallPairing pairing(CallPairing::kInstructions, *this);
  pairing.Enter(kThread, {.function = 0, .position = 100, .return_address = 7});
  EXPECT_FALSE(pairing.Exit(kThread, 100, 8, /*is_sure=*/false));
  EXPECT_THAT(unfinished_, ElementsAre(0));
}

TEST_F(Pairing, ATailCallIsToldFromALaterCallByItsReturnAddress) {
  CallPairing pairing(CallPairing::kInstructions, *this);
  const OpenCall wrapper{.function = 0, .position = 100, .return_address = 7, .hands_over = true};
  pairing.Enter(kThread, wrapper);
  pairing.Enter(kThread, {.function = 1, .position = 100, .return_address = 7});
  pairing.Exit(kThread, 100, 7);
  EXPECT_THAT(returned_, ElementsAre(1, 0));

  pairing.Enter(kThread, wrapper);
  EXPECT_FALSE(pairing.Exit(kThread, 100, 8));
  EXPECT_THAT(unfinished_, ElementsAre(0));
}

TEST_F(Pairing, AnInterruptOnAHigherStackDisturbsNothing) {
  CallPairing pairing(CallPairing::kKernelReturnProbes, *this);
  pairing.Enter(kThread, {.function = 0, .position = 100});
  pairing.Enter(kThread, {.function = 1, .position = 9000});
  EXPECT_FALSE(pairing.Exit(kThread, 9500, 0));
  pairing.Exit(kThread, 9000, 0);
  pairing.Exit(kThread, 100, 0);
  EXPECT_THAT(returned_, ElementsAre(1, 0));
  EXPECT_THAT(unfinished_, IsEmpty());
}

TEST_F(Pairing, EveryCallIsReturnedUnfinishedOrRefused) {
  std::mt19937 random(1);
  size_t accepted = 0;
  for (const auto exits : {CallPairing::kInstructions, CallPairing::kUserReturnProbes,
                           CallPairing::kKernelReturnProbes}) {
    CallPairing pairing(exits, *this);
    const auto below = [&](uint32_t limit) -> uint32_t { return random() % limit; };
    for (int i = 0; i < 5000; ++i) {
      const CallStackId id{1, below(3)};
      if (below(3) == 0) pairing.Exit(id, below(20), below(2));
      if (below(500) == 0) pairing.EndThread(1, id.tid);
      accepted += pairing.Enter(id, {below(4), below(20), 0, below(2), {}, below(2) == 0});
    }
    pairing.EndAll();
  }
  EXPECT_EQ(returned_.size() + unfinished_.size(), accepted);
}

// Functions laid out one after another from address 0x1000, 0x100 apart.
StatusOr<ProbePoints> PointsOfFirst(uint16_t machine, const std::vector<std::string>& functions) {
  const auto function_at = [&](uint64_t address) -> std::optional<FunctionInfo> {
    const size_t index = address / 0x100 - 0x10;
    if (index >= functions.size()) return std::nullopt;
    return FunctionInfo{.raw_name = std::to_string(index),
                        .address = address & ~0xffULL,
                        .size = functions[index].size()};
  };
  const CodeView code{.machine = machine,
                      .bytes_at = [&](uint64_t address, uint64_t) -> std::string_view {
                        return functions[address / 0x100 - 0x10];
                      },
                      .function_at = function_at,
                      .address_of = [](std::string_view) { return std::optional<uint64_t>(); }};
  return FindProbePoints(code, *function_at(0x1000), true);
}

std::string Arm64(std::initializer_list<uint32_t> words) {
  return {reinterpret_cast<const char*>(words.begin()), words.size() * 4};
}

TEST(ProbePoints, AReturnOpcodeInsideAnInstructionIsNoReturn) {
  // endbr64; mov $0xc3c3c3c3,%eax; ret
  const auto found = PointsOfFirst(EM_X86_64, {"\xf3\x0f\x1e\xfa\xb8\xc3\xc3\xc3\xc3\xc3"});
  EXPECT_THAT(found->points, ElementsAre(ProbePoint{0x1004, ProbePoint::kEntry},
                                         ProbePoint{0x1009, ProbePoint::kReturn}));
}

TEST(ProbePoints, FollowsATailCallAndEndsAtAnUnknownOne) {
  using namespace std::string_literals;
  // jne 0x2000; jmp 0x1100, where there is: nop; ret
  const auto found = PointsOfFirst(EM_X86_64, {"\x0f\x85\xfa\x0f\0\0\xe9\xf5\0\0\0"s, "\x90\xc3"});
  EXPECT_THAT(found->points,
              ElementsAre(ProbePoint{0x1000, ProbePoint::kEntry, kAlways, true},
                          ProbePoint{0x1000, ProbePoint::kJumpAway, 0x0f0f0f0f, true},
                          ProbePoint{0x1101, ProbePoint::kCalleeReturn}));
  EXPECT_TRUE(found->hands_over && found->ends_at_jump);
}

TEST(ProbePoints, RefusesWhatCannotBeProbedSafely) {
  // A jump into the middle of an instruction; a cut one; vmovd %xmm0,%eax at the entry.
  for (const char* code :
       {"\xeb\x02\xb8\xc3\xc3\xc3\xc3\xc3", "\x90\xc3\xb8\x01", "\xc5\xf9\x7e\xc0\xc3"}) {
    EXPECT_FALSE(PointsOfFirst(EM_X86_64, {code}).ok());
  }
}

TEST(ProbePoints, DecodesArm64) {
  // bti c; cbz x0,+12; add x1,x2,w1,sxtb #2; br x1; b.ne 0x1000; br x16; ret
  const auto found =
      PointsOfFirst(EM_AARCH64, {Arm64({0xd503245f, 0xb4000060, 0x8b218841, 0xd61f0020, 0x54ffff81,
                                        0xd61f0200, 0xd65f03c0})});
  EXPECT_THAT(found->points, ElementsAre(ProbePoint{0x1004, ProbePoint::kEntry, kAlways, true},
                                         ProbePoint{0x1010, ProbePoint::kRestart, 0x0f0f0f0f, true},
                                         ProbePoint{0x1014, ProbePoint::kJumpAway, kAlways, true},
                                         ProbePoint{0x1018, ProbePoint::kReturn, kAlways, true}));
}

TEST(ProbePoints, AnyBytesGivePointsOnBoundariesOrAnError) {
  std::mt19937 random(2);
  for (int i = 0; i < 3000; ++i) {
    std::string code(1 + random() % 24, 0);
    for (char& byte : code) byte = static_cast<char>(random());
    const auto found = PointsOfFirst(EM_X86_64, {code});
    if (!found.ok()) continue;
    std::vector<uint64_t> boundaries;
    for (const auto& instruction : DecodeFlowX86_64(code, 0x1000))
      boundaries.push_back(instruction.address);
    for (const ProbePoint& point : found->points)
      ASSERT_THAT(boundaries, testing::Contains(point.address));
  }
}

}  // namespace
}  // namespace tracerd
