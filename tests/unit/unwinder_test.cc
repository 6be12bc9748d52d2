#include "lib/binary/unwinder.h"

#include <dwarf.h>
#include <gmock/gmock.h>
#include <linux/perf_event.h>

#include <random>

#include "lib/binary/cfi_expression.h"

namespace tracerd {
namespace {

constexpr uint64_t kTop = 0x7000;
constexpr uint8_t kFrame = RuleValue::kFrameAddress;

ThreadState Thread(const Architecture& cpu, uint64_t pc, uint64_t frame_pointer = 0) {
  ThreadState thread{.architecture = &cpu};
  thread.registers.Set(cpu.program_counter, pc);
  thread.registers.Set(cpu.stack_pointer, kTop);
  thread.registers.Set(cpu.frame_pointer, frame_pointer);
  return thread;
}

std::string Words(const std::vector<uint64_t>& words) {
  return {reinterpret_cast<const char*>(words.data()), words.size() * 8};
}

UnwindRule FrameOf(uint8_t base, int32_t size, std::vector<SavedRegister> saved = {}) {
  return {UnwindRule::kCall, RuleValue::Of(base, size), RuleValue::At(kFrame, -8), saved};
}

TEST(Unwinder, FollowsRulesAndSaysWhyItStops) {
  const std::string stack = Words({0x2005, 0, 0x3005});
  Unwinder unwinder(Thread(kX86_64, 0x1000), stack);
  EXPECT_EQ(unwinder.address(), 0x1000);
  ASSERT_EQ(unwinder.Step(RuleAtEntry(kX86_64)), UnwindStep::kMoved);
  EXPECT_EQ(unwinder.address(), 0x2004);
  ASSERT_EQ(unwinder.Step(FrameOf(7, 16)), UnwindStep::kMoved);
  EXPECT_EQ(unwinder.address(), 0x3004);
  EXPECT_EQ(unwinder.Step(FrameOf(7, 8)), UnwindStep::kCopyExhausted);
  EXPECT_EQ(unwinder.Step(FrameOf(7, 0)), UnwindStep::kBadFrame);
  EXPECT_EQ(unwinder.Step(FrameOf(10, 8)), UnwindStep::kBadFrame);
  EXPECT_EQ(unwinder.Step({}), UnwindStep::kNoRule);
  EXPECT_EQ(unwinder.Step({.kind = UnwindRule::kOutermost}), UnwindStep::kOutermost);
}

TEST(Unwinder, ARegisterThatTheEpilogueHasPoppedKeepsItsValue) {
  const std::string stack = Words({0x2005, 0, 0x3005});
  Unwinder unwinder(Thread(kX86_64, 0x1000, kTop + 8), stack);
  ASSERT_EQ(unwinder.Step(FrameOf(7, 8, {{6, RuleValue::At(kFrame, -16)}})), UnwindStep::kMoved);
  ASSERT_EQ(unwinder.Step(FrameOf(6, 16)), UnwindStep::kMoved);
  EXPECT_EQ(unwinder.address(), 0x3004);
}

TEST(Unwinder, ARuleMayPointIntoTheRedZone) {
  const std::string stack = Words({0, 0, 0x2005});
  const uint64_t red_zone[] = {0, kTop + 24};
  const UnwindRule rule{UnwindRule::kCall, RuleValue::At(7, -8), RuleValue::At(kFrame, -8)};
  EXPECT_EQ(Unwinder(Thread(kX86_64, 0x1000), stack).Step(rule), UnwindStep::kBadFrame);
  Unwinder unwinder(Thread(kX86_64, 0x1000), stack, red_zone);
  EXPECT_EQ(unwinder.Peek(kTop - 8), std::nullopt);
  EXPECT_EQ(unwinder.Step({UnwindRule::kCall, RuleValue::At(7, -24), RuleValue::At(kFrame, -8)}),
            UnwindStep::kBadFrame);
  ASSERT_EQ(unwinder.Step(rule), UnwindStep::kMoved);
  EXPECT_EQ(unwinder.address(), 0x2004);
}

TEST(Unwinder, AnInterruptedFrameKeepsItsAddressAndScratchRegisters) {
  const std::string stack = Words({0x2000, kTop + 24, kTop + 32, 0x3005});
  Unwinder unwinder(Thread(kX86_64, 0x1000), stack);
  ASSERT_EQ(unwinder.Step({UnwindRule::kSignal,
                           RuleValue::At(7, 8),
                           RuleValue::At(7, 0),
                           {{10, RuleValue::At(7, 16)}}}),
            UnwindStep::kMoved);
  EXPECT_EQ(unwinder.address(), 0x2000);
  ASSERT_EQ(unwinder.Step(FrameOf(10, 0)), UnwindStep::kMoved);
  EXPECT_EQ(unwinder.address(), 0x3004);
}

TEST(Unwinder, Arm64UsesTheLinkRegisterOnceAndStripsItsSignature) {
  ThreadState thread = Thread(kArm64, 0x1000);
  thread.registers.Set(30, 0x002a'0000'0000'2004);
  Unwinder unwinder(thread, "");
  ASSERT_EQ(unwinder.Step(RuleAtEntry(kArm64)), UnwindStep::kMoved);
  EXPECT_EQ(unwinder.address(), 0x2003);
  EXPECT_EQ(unwinder.Step(RuleAtEntry(kArm64)), UnwindStep::kBadFrame);
}

TEST(Unwinder, Arm64FindsTheStackPointerAgainAfterAFrameRecord) {
  // Both frames are 32 bytes, with their records at the bottom.
  const std::string stack = Words({kTop + 32, 0x2004, 0, 0, kTop + 64, 0x3004, 0, 0});
  Unwinder unwinder(Thread(kArm64, 0x1000, kTop), stack);
  ASSERT_EQ(unwinder.StepByFramePointer(), UnwindStep::kMoved);
  ASSERT_EQ(unwinder.Step({UnwindRule::kCall,
                           RuleValue::Of(31, 32),
                           RuleValue::At(kFrame, -24),
                           {{29, RuleValue::At(kFrame, -32)}}}),
            UnwindStep::kMoved);
  EXPECT_EQ(unwinder.address(), 0x3003);
}

TEST(Unwinder, FramePointersMustLeadUpTheStack) {
  const std::string stack = Words({kTop, 0x2005});
  Unwinder looping(Thread(kX86_64, 0x1000, kTop), stack);
  ASSERT_EQ(looping.StepByFramePointer(), UnwindStep::kMoved);
  EXPECT_EQ(looping.StepByFramePointer(), UnwindStep::kNoRule);
  EXPECT_EQ(Unwinder(Thread(kX86_64, 1, kTop + 64), stack).StepByFramePointer(),
            UnwindStep::kCopyExhausted);
  EXPECT_EQ(Unwinder(Thread(kX86_64, 1, 42), stack).StepByFramePointer(), UnwindStep::kNoRule);
}

TEST(Unwinder, RandomRulesNeverMoveACallDownTheStack) {
  std::mt19937_64 random(5);
  const auto value = [&random] {
    return RuleValue{static_cast<uint8_t>(random() % 2 ? 7 : random() % 40), random() % 2 == 0,
                     static_cast<int32_t>(random() % 24 * 8 - 64), 0};
  };
  int moves = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<uint64_t> words(16);
    for (uint64_t& word : words) word = kTop + random() % 256;
    const std::string stack = Words(words);
    Unwinder unwinder(Thread(kX86_64, 1), stack);
    const UnwindRule rule{
        UnwindRule::kCall, RuleValue::Of(7, value().offset), value(), {{value().base, value()}}};
    int steps = 0;
    while (steps < 2 && unwinder.Step(rule) == UnwindStep::kMoved) ++steps;
    if (rule.frame_address.offset <= 0) EXPECT_LE(steps, rule.frame_address.offset == 0 ? 1 : 0);
    moves += steps;
  }
  EXPECT_GT(moves, 100);
}

TEST(ThreadState, TakesPerfsOrderOfRegisters) {
  const Architecture& cpu = HostArchitecture();
  std::vector<uint64_t> values(std::popcount(UnwindRegisterMask()));
  std::iota(values.begin(), values.end(), 100);
  const auto thread =
      ThreadState::FromPerf(PERF_SAMPLE_REGS_ABI_64, UnwindRegisterMask(), values.data());
  EXPECT_EQ(thread.registers.get(cpu.program_counter), &cpu == &kX86_64 ? 108 : 132);
  EXPECT_EQ(thread.registers.get(cpu.stack_pointer), &cpu == &kX86_64 ? 107 : 131);
  EXPECT_EQ(thread.registers.get(15), &cpu == &kX86_64 ? 116 : 115);
  EXPECT_EQ(ThreadState::FromPerf(PERF_SAMPLE_REGS_ABI_NONE, 0, nullptr).architecture, nullptr);
}

TEST(CfiExpression, APltRuleDependsOnThePlaceInTheStub) {
  const Dwarf_Op plt[] = {{DW_OP_breg7, 8}, {DW_OP_breg16, 0}, {DW_OP_lit15},
                          {DW_OP_and},      {DW_OP_lit11},     {DW_OP_ge},
                          {DW_OP_lit3},     {DW_OP_shl},       {DW_OP_plus}};
  EXPECT_EQ(ReduceValue(plt, {16, 0x1036}), RuleValue::Of(7, 8));
  EXPECT_EQ(ReduceValue(plt, {16, 0x103b}), RuleValue::Of(7, 16));
}

TEST(CfiExpression, OneLoadFitsAndTwoDoNot) {
  const Dwarf_Op saved_stack[] = {{DW_OP_breg7, 40}, {DW_OP_deref}, {DW_OP_plus_uconst, 8}};
  EXPECT_EQ(ReduceValue(saved_stack, {16, 0}), (RuleValue{7, true, 40, 8}));
  EXPECT_EQ(ReduceLocation(saved_stack, {16, 0}), std::nullopt);
  const Dwarf_Op underflow[] = {{DW_OP_lit1}, {DW_OP_plus}};
  EXPECT_EQ(ReduceValue(underflow, {16, 0}), std::nullopt);
}

}  // namespace
}  // namespace tracerd
