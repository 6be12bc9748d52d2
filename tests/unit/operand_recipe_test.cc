#include "lib/binary/operand_recipe.h"

#include <Zydis/Zydis.h>
#include <elf.h>

#include <random>

#include "daemon/stacks/operand_messages.h"
#include "tests/rig/rig.h"

namespace tracerd {
namespace {

using namespace std::string_literals;

constexpr uint64_t kNone = 0;

// Register N holds (N + 1) << 20, by its DWARF number.
constexpr uint64_t R(int number) { return uint64_t(number + 1) << 20; }
constexpr uint64_t kRax = R(0), kRdx = R(1), kRcx = R(2), kRsi = R(4), kRdi = R(5), kRip = R(16);

Registers SomeRegisters() {
  Registers registers;
  for (uint8_t number = 0; number < kRegisterCount; ++number) registers.Set(number, R(number));
  return registers;
}

uint64_t AddressOf(const std::optional<OperandRecipe>& recipe,
                   const Registers& registers = SomeRegisters()) {
  return recipe ? recipe->Apply(registers).value() : kNone;
}

// For a sample at the start of `from_sample`.
uint64_t SampleX86(const std::string& before, const std::string& from_sample) {
  return AddressOf(FindOperandRecipe(EM_X86_64, before + from_sample, before.size()));
}

std::string Arm64Code(std::initializer_list<uint32_t> words) {
  return {reinterpret_cast<const char*>(words.begin()), words.size() * sizeof(uint32_t)};
}

const std::string kUpdate = "\x48\x31\x14\xcf";  // xor %rdx,(%rdi,%rcx,8)
const std::string kLoad = "\x48\x8b\x46\x10";    // mov 0x10(%rsi),%rax
const std::string kChase = "\x48\x8b\x00"s;      // mov (%rax),%rax
const std::string kAdd = "\x48\x01\xd0";         // add %rdx,%rax

TEST(OperandRecipe, TheInstructionBeforeTheSampleComesFirst) {
  EXPECT_EQ(SampleX86(kUpdate, kLoad), kRdi + 8 * kRcx);
  EXPECT_EQ(SampleX86(kAdd, kLoad), kRsi + 0x10);
  EXPECT_EQ(SampleX86("", kLoad), kRsi + 0x10);
  EXPECT_EQ(SampleX86(kAdd, kAdd), kNone);
  const OperandRecipe update = FindOperandRecipe(EM_X86_64, kUpdate + kAdd, 4).value();
  EXPECT_TRUE(update.loads && update.stores);
}

TEST(OperandRecipe, AnInstructionThatOverwroteItsAddressGivesNone) {
  EXPECT_EQ(SampleX86(kChase, kAdd), kNone);
  EXPECT_EQ(SampleX86("\x8b\x0c\x8f", kAdd), kNone);  // mov (%rdi,%rcx,4),%ecx
  EXPECT_EQ(SampleX86("\x48\xf7\x22", kAdd), kNone);  // mulq (%rdx)
  EXPECT_EQ(SampleX86(kAdd, kChase), kRax);
}

TEST(OperandRecipe, AnInstructionThatMayNotHaveRunGivesNone) {
  EXPECT_EQ(SampleX86(kLoad, kAdd + "\x75\xfb"), kNone);  // jne back to the sample
  EXPECT_EQ(SampleX86("\xff\x26", kAdd), kNone);          // jmp *(%rsi)
  EXPECT_EQ(SampleX86("\xff\x16", kAdd), kNone);          // call *(%rsi)
}

TEST(OperandRecipe, BeforeALoopsHeadComesItsEnd) {
  const std::string count = "\x48\xff\xcb";                                       // dec %rbx
  const std::string step = "\x48\xff\xc6";                                        // inc %rsi
  EXPECT_EQ(SampleX86(kUpdate, kAdd + kLoad + count + "\x75\xf4"), kRsi + 0x10);  // jne
  EXPECT_EQ(SampleX86("", kAdd + kLoad + "\xeb\xf7"), kRsi + 0x10);               // jmp
  EXPECT_EQ(SampleX86("", kAdd + kLoad + step + "\x75\xf4"), kNone);
  // mov 0x100(%rip),%rax, which ends 10 bytes into the loop
  EXPECT_EQ(SampleX86("", kAdd + "\x48\x8b\x05\x00\x01\x00\x00\x75\xf4"s), kRip + 10 + 0x100);
  // From beyond a return, a jump back is no loop.
  EXPECT_EQ(SampleX86(kAdd, kAdd + "\xc3" + kLoad + "\xeb\xf6"), kNone);
}

TEST(OperandRecipe, AJumpIntoALoopIsTakenOnceButOneWithinItMaySkipTheLoad) {
  EXPECT_EQ(SampleX86("\xeb\x04" + kLoad, kAdd + "\x75\xf7"), kRsi + 0x10);  // jmp; load; jne
  EXPECT_EQ(SampleX86("\x74\x04" + kLoad, kAdd + "\x75\xf5"), kNone);        // je; load; jne
}

TEST(OperandRecipe, WhatOnlyLooksLikeAnAccessGivesNone) {
  EXPECT_EQ(SampleX86("\x48\x8d\x47\x08", kAdd), kNone);                       // lea
  EXPECT_EQ(SampleX86("\x0f\x1f\x40\x00"s, kAdd), kNone);                      // nopl 0(%rax)
  EXPECT_EQ(SampleX86("\x64\x48\x8b\x04\x25\x28\x00\x00\x00"s, kAdd), kNone);  // %fs:0x28
  EXPECT_EQ(SampleX86("\x55", "\x5d"), kNone);                                 // push, pop
}

TEST(OperandRecipe, RelativeOperandsAreFromTheEndOfTheirInstruction) {
  const std::string relative = "\x48\x8b\x05\x00\x01\x00\x00"s;  // mov 0x100(%rip),%rax
  EXPECT_EQ(SampleX86(relative, kAdd), kRip + 0x100);
  EXPECT_EQ(SampleX86(kAdd, relative), kRip + 7 + 0x100);
}

TEST(OperandRecipe, ARepeatedInstructionIsSampledWhileItRuns) {
  EXPECT_EQ(SampleX86(kLoad, "\xf3\xaa"), kRdi);  // rep stos
  EXPECT_EQ(SampleX86("\xf3\xaa", kAdd), kNone);
}

TEST(OperandRecipe, DecodingFallsIntoStepFromInsideAnInstruction) {
  EXPECT_EQ(SampleX86("\x06\x06" + kAdd + kAdd + "\x48\x89\x02", kAdd), kRdx);  // mov %rax,(%rdx)
}

TEST(OperandRecipe, RandomInstructionsAgreeWithZydissOwnArithmetic) {
  std::mt19937_64 random(1);
  ZydisRegisterContext context{};
  Registers registers;
  constexpr uint8_t kDwarfNumbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
  for (int i = 0; i < 16; ++i) {
    const uint64_t value = random();
    registers.Set(kDwarfNumbers[i], context.values[ZYDIS_REGISTER_RAX + i] = value);
    context.values[ZYDIS_REGISTER_EAX + i] = static_cast<uint32_t>(value);
  }
  registers.Set(kX86_64.program_counter, kRip);
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  int compared = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string code(15, 0);
    for (char& byte : code) byte = static_cast<char>(random());
    const std::optional<OperandRecipe> recipe = DecodeAccessX86_64(code).before;
    if (!recipe) continue;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &instruction, operands);
    std::vector<uint64_t> addresses;
    for (int i = 0; i < instruction.operand_count; ++i) {
      ZyanU64 address = 0;
      if (operands[i].type != ZYDIS_OPERAND_TYPE_MEMORY) continue;
      ZydisCalcAbsoluteAddressEx(&instruction, &operands[i], kRip, &context, &address);
      addresses.push_back(address);
    }
    ASSERT_THAT(addresses, testing::Contains(AddressOf(recipe, registers)))
        << testing::PrintToString(code);
    ++compared;
  }
  EXPECT_GT(compared, 3000);
}

TEST(OperandRecipe, Arm64AddressesBeforeAndAfterEachInstruction) {
  struct Case {
    uint32_t word;
    uint64_t before;
    uint64_t after;
  };
  constexpr uint64_t x1 = R(1), x2 = R(2), sp = R(31), pc = R(32);
  constexpr Case kCases[] = {
      {0xf9400820, x1 + 16, x1 + 16},                // ldr x0, [x1, #16]
      {0xb862d820, x1 + 4 * x2, x1 + 4 * x2},        // ldr w0, [x1, w2, sxtw #2]
      {0x38624820, x1 + x2, x1 + x2},                // ldrb w0, [x1, w2, uxtw]
      {0xf8227ba3, R(29) + 8 * x2, R(29) + 8 * x2},  // str x3, [x29, x2, lsl #3]
      {0xf8408420, x1, x1 - 8},                      // ldr x0, [x1], #8
      {0xf85f8420, x1, x1 + 8},                      // ldr x0, [x1], #-8
      {0xf81f0c20, x1 - 16, x1},                     // str x0, [x1, #-16]!
      {0xa9be7bfd, sp - 32, sp},                     // stp x29, x30, [sp, #-32]!
      {0xa8c27bfd, sp, sp - 32},                     // ldp x29, x30, [sp], #32
      {0xf9400421, x1 + 8, kNone},                   // ldr x1, [x1, #8]
      {0xa9400420, x1, kNone},                       // ldp x0, x1, [x1]
      {0x3cdfd3c0, R(30) - 3, R(30) - 3},            // ldur q0, [x30, #-3]
      {0x4cc27020, x1, kNone},                       // ld1 {v0.16b}, [x1], x2
      {0x4cdf7020, x1, x1 - 16},                     // ld1 {v0.16b}, [x1], #16
      {0x58000200, pc + 64, pc + 60},                // ldr x0, .+64
      {0x58fffe00, pc - 64, pc - 68},                // ldr x0, .-64
      {0xc85f7c20, x1, x1},                          // ldxr x0, [x1]
      {0xf8e20023, x1, x1},                          // ldaddal x2, x3, [x1]
      {0xf8228021, x1, kNone},                       // swp x2, x1, [x1]
      {0xc8e2fc23, x1, x1},                          // casal x2, x3, [x1]
      {0xc8a17c23, x1, kNone},                       // cas x1, x3, [x1]
      {0x8b020020, kNone, kNone},                    // add x0, x1, x2
  };
  for (const Case& each : kCases) {
    const InstructionAccess access = DecodeAccessArm64(Arm64Code({each.word}));
    EXPECT_EQ(AddressOf(access.before), each.before) << fmt::format("{:#x}", each.word);
    EXPECT_EQ(AddressOf(access.after), each.after) << fmt::format("{:#x}", each.word);
  }
}

TEST(OperandRecipe, Arm64ExtendsIndexesDropsTagsAndKnowsLoops) {
  Registers registers = SomeRegisters();
  registers.Set(1, 0xab00000000001000);
  registers.Set(2, 0x12345678ffffffff);
  EXPECT_EQ(AddressOf(DecodeAccessArm64(Arm64Code({0xb862d820})).before, registers), 0x1000 - 4);
  EXPECT_EQ(AddressOf(DecodeAccessArm64(Arm64Code({0x38624820})).before, registers), 0x100000fff);
  constexpr uint32_t kLdr = 0xf9400820, kSum = 0x8b020020, kJumpBack = 0x17ffffff;
  EXPECT_EQ(AddressOf(FindOperandRecipe(EM_AARCH64, Arm64Code({kLdr, kSum}), 4)), R(1) + 16);
  EXPECT_EQ(AddressOf(FindOperandRecipe(EM_AARCH64, Arm64Code({kLdr, kSum, kJumpBack}), 4)), kNone);
  // subs x3, x3, #1; add x1, x1, #8; b.ne .-12
  constexpr uint32_t kCount = 0xf1000463, kStep = 0x91002021, kLoop = 0x54ffffa1;
  EXPECT_EQ(AddressOf(FindOperandRecipe(EM_AARCH64, Arm64Code({kSum, kLdr, kCount, kLoop}), 0)),
            R(1) + 16);
  EXPECT_EQ(AddressOf(FindOperandRecipe(EM_AARCH64, Arm64Code({kSum, kLdr, kStep, kLoop}), 0)),
            kNone);
}

TEST(OperandRecipe, AnyCodeGivesARecipeThatSurvivesTheWire) {
  std::mt19937 random(2);
  for (int round = 0; round < 2000; ++round) {
    std::string code(random() % 64, 0);
    for (char& byte : code) byte = static_cast<char>(random());
    const auto recipe =
        FindOperandRecipe(round % 2 ? EM_X86_64 : EM_AARCH64, code, random() % 16 * 4);
    WireWriter out;
    WriteRecipe(out, recipe);
    WireReader in(out.bytes());
    EXPECT_EQ(ReadRecipe(in), recipe);
    EXPECT_EQ(in.Finish(), OkStatus());
  }
}

TEST(OperandRecipe, ABadReplyIsRefusedOrGivesNoAddress) {
  WireWriter out;
  WriteRecipe(out, OperandRecipe{.base = 1, .index = 2, .shift = 70});
  WireReader in(out.bytes());
  ReadRecipe(in);
  EXPECT_FALSE(in.Finish().ok());
  EXPECT_EQ(OperandRecipe{.base = 200}.Apply(SomeRegisters()), std::nullopt);
}

}  // namespace
}  // namespace tracerd
