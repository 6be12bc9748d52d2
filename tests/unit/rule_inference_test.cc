// Rules that are worked out from machine code, against those that compilers wrote for the same
// code.
#include "lib/binary/rule_inference.h"

#include <dlfcn.h>

#include <random>

#include "lib/binary/binary.h"
#include "lib/binary/code_site.h"
#include "tests/rig/rig.h"

namespace tracerd {
namespace {

StackEffect EffectOf(const Architecture& cpu, std::string_view code, uint64_t address) {
  return &cpu == &kArm64 ? StackEffectArm64(code, address) : StackEffectX86_64(code, address);
}

RuleValue FromRegisters(RuleValue value, const UnwindRule& rule) {
  if (value.base != RuleValue::kFrameAddress) return value;
  return RuleValue::At(rule.frame_address.base, rule.frame_address.offset + value.offset);
}

struct Agreement {
  int asked = 0;
  int answered = 0;
  int wrong = 0;
  std::string examples;

  void Add(const UnwindRule& inferred, const UnwindRule& described, uint64_t address) {
    if (described.kind != UnwindRule::kCall) return;
    ++asked;
    if (inferred.kind == UnwindRule::kUnknown) return;
    ++answered;
    if (inferred.kind == described.kind &&
        inferred.frame_address.base != described.frame_address.base) {
      return;
    }
    // On arm64 the return address is for a while both in its register and on the stack.
    const RuleValue ours = FromRegisters(inferred.return_address, inferred);
    const RuleValue theirs = FromRegisters(described.return_address, described);
    if (inferred.frame_address == described.frame_address &&
        (ours == theirs || ours.load != theirs.load)) {
      return;
    }
    if (++wrong < 20) examples += fmt::format(" {:#x}", address);
  }
};

// The inference is told of no function, as in a file without symbols and tables.
Agreement Compare(const std::string& path, size_t every_nth_function) {
  const auto binary = Binary::Open(path, {}).value();
  const ElfFile& file = binary->elf();
  RuleInference inference(file, [](uint64_t) { return std::nullopt; });
  const std::vector<FunctionInfo> functions = binary->FindFunctions("*").functions;
  Agreement agreement;
  for (size_t i = 0; i < functions.size(); i += every_nth_function) {
    for (uint64_t at = functions[i].address; at < functions[i].address + functions[i].size;) {
      const StackEffect effect =
          EffectOf(*ArchitectureOf(file.machine()), file.BytesAt(at, 15), at);
      if (effect.size == 0) break;
      if (effect.flow != StackEffect::kPads) {
        agreement.Add(inference.RuleBefore(at), binary->RuleAt(at), at);
      }
      at += effect.size;
      if (effect.flow != StackEffect::kCalls) continue;
      agreement.Add(inference.RuleInCall(at), binary->RuleAt(at - 1), at - 1);
      EXPECT_TRUE(TraitsOfCode(file, at - 1).ends_call) << std::hex << at;
    }
  }
  fmt::print("{} of {} answered, {} wrongly\n", agreement.answered, agreement.asked,
             agreement.wrong);
  return agreement;
}

TEST(RuleInference, AgreesWithTheTablesOfTheCLibrary) {
  Dl_info library{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library), 0);
  const Agreement agreement = Compare(library.dli_fname, 8);
  ASSERT_GT(agreement.asked, 5000);
  EXPECT_GT(agreement.answered, agreement.asked * 0.95);
  EXPECT_LT(agreement.wrong, agreement.asked * 0.002) << agreement.examples;
}

TEST(RuleInference, AgreesWithTheTablesOfArm64Code) {
  const Agreement agreement = Compare(rig::Workload("arm64_frames"), 1);
  ASSERT_GT(agreement.asked, 100);
  EXPECT_GT(agreement.answered, agreement.asked * 0.9);
  EXPECT_EQ(agreement.wrong, 0) << agreement.examples;
}

TEST(CodePath, RandomCodeNeverPutsACallersFrameBelowTheStack) {
  std::mt19937 random(11);
  for (const Architecture* cpu : {&kX86_64, &kArm64}) {
    for (int trial = 0; trial < 2000; ++trial) {
      CodePath path(*cpu);
      for (int step = 0; step < 20; ++step) {
        std::string code(random() % 16, 0);
        std::ranges::generate(code, [&random] { return static_cast<char>(random()); });
        const StackEffect effect = EffectOf(*cpu, code, 0x1000);
        ASSERT_LE(effect.size, code.size());
        path.Run(effect);
      }
      path.Run(EffectOf(*cpu, cpu == &kArm64 ? "\xc0\x03\x5f\xd6" : "\xc3", 0x1000));
      const RuleValue frame = path.RuleAtStart().frame_address;
      EXPECT_TRUE(frame.base != cpu->stack_pointer || frame.offset >= 0);
      EXPECT_LE(path.RuleAtEnd().saved.size(), std::popcount(cpu->preserved_registers));
    }
  }
}

}  // namespace
}  // namespace tracerd
