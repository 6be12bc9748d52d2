#include "lib/runtimes/jvm/jvm_decoder.h"

#include <gmock/gmock.h>

#include <random>

#include "lib/runtimes/jvm/methods.h"
#include "lib/runtimes/jvm/questions.h"
#include "lib/runtimes/jvm/reading.h"
#include "tests/fuzz/input.h"
#include "tests/support/hotspot_image.h"

namespace tracerd::jvm {
namespace {

using namespace std::string_view_literals;
using rig::HotSpotImage;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::string_view kX86Code =
    "\x55"                          // 0: push rbp
    "\x48\x81\xec\x20\x00\x00\x00"  // 1: sub rsp, 32
    "\x50"                          // 8: push rax
    "\x58"                          // 9: pop rax
    "\x48\x89\x6c\x24\x08"          // 10: mov [rsp+8], rbp
    "\xe8\x00\x00\x00\x00"          // 15: call
    "\x48\x83\xc4\x20"              // 20: add rsp, 32
    "\x5d"                          // 24: pop rbp
    "\xc3"sv;                       // 25: ret

const ManagedFrame kInner{"b.Inner.step", "b/Inner.java", 500};
const ManagedFrame kOuter{"a.Outer.run", "a/Outer.java", 12};

struct Vm {
  explicit Vm(std::string_view code = kX86Code, const Architecture& cpu = kX86_64)
      : image(code), decoder(CreateDecoder("17.0.1", cpu, image.symbols).value()) {
    EXPECT_THAT(Ask({kCodeCache}).words, testing::SizeIs(2));
  }

  RuntimeAnswer Ask(const RuntimeQuestion& question) { return decoder->Answer(image, question); }
  std::optional<WayBack> WayBackAt(uint64_t offset) {
    return CodeFactsFrom(Ask({kCode, image.code + offset, true}).words).value().way_back;
  }

  HotSpotImage image;
  std::unique_ptr<RuntimeDecoder> decoder;
};

TEST(JvmDecoder, AReturnAddressGivesTheInlinedMethodsAndTheFrameSize) {
  Vm vm;
  const RuntimeAnswer answer = vm.Ask({kCode, vm.image.code + HotSpotImage::kSafepointOffset});
  EXPECT_THAT(answer.frames, ElementsAre(kInner, kOuter));
  const CodeFacts facts = CodeFactsFrom(answer.words).value();
  EXPECT_EQ(facts, (CodeFacts{.kind = CodeFacts::kCompiled,
                              .blob = vm.image.blob,
                              .identity = vm.Ask({kBlobIdentity, vm.image.blob, true}).words.at(0),
                              .compile_id = HotSpotImage::kCompileId,
                              .frame_bytes = HotSpotImage::kFrameBytes,
                              .follows_call = true,
                              .is_safepoint = true}));
  EXPECT_EQ(FreeCountsFrom(vm.Ask({kFreeCounts}).words).value().methods, 3);
}

TEST(JvmDecoder, FreedCodeHasNoNameAndNoIdentity) {
  Vm vm;
  vm.image.bytes[vm.image.in_use_index] = 0;
  EXPECT_THAT(vm.Ask({kCode, vm.image.code + HotSpotImage::kSafepointOffset}).frames, IsEmpty());
  EXPECT_THAT(vm.Ask({kBlobIdentity, vm.image.blob, true}).words, ElementsAre(0));
}

TEST(JvmDecoder, ABytecodePointerMustLieInItsMethod) {
  Vm vm;
  const auto frames_at = [&vm](uint64_t index) {
    return vm.Ask({kBytecode, vm.image.inner_method, vm.image.inner_bytecode + index}).frames;
  };
  EXPECT_THAT(frames_at(7), ElementsAre(kInner));
  EXPECT_EQ(frames_at(9).at(0).line, 499);
  EXPECT_THAT(frames_at(16), IsEmpty());
}

TEST(JvmDecoder, EachInstructionOfAnX86MethodHasItsWayBack) {
  Vm vm;
  for (const auto& [offset, top, is_saved] : {std::tuple(0, 8, false),
                                              {1, 16, true},
                                              {8, 48, true},
                                              {9, 56, true},
                                              {10, 48, true},
                                              {20, 48, true},
                                              {24, 16, true},
                                              {25, 8, false}}) {
    EXPECT_EQ(vm.WayBackAt(offset),
              (WayBack{RuleValue::Of(7, top), RuleValue::At(7, top - 8),
                       is_saved ? RuleValue::At(7, top - 16) : RuleValue::Of(6, 0)}))
        << offset;
  }
}

TEST(JvmDecoder, TheEndOfALoopBelongsToTheLoop) {
  Vm vm(std::string(HotSpotImage::kSafepointOffset, '\x90') +
        "\x85\x02"      // 20: test [rdx], eax, the poll
        "\x48\x39\xc8"  // 22: cmp rax, rcx
        "\x7c\xf5"      // 25: jl 16
        "\x5d"          // 27: pop rbp
        "\xc3");        // 28: ret
  const auto frames_at = [&vm](uint64_t offset) {
    return vm.Ask({kCode, vm.image.code + offset, true}).frames;
  };
  for (const int offset : {16, 20, 22, 25}) {
    EXPECT_THAT(frames_at(offset), ElementsAre(kInner, kOuter)) << offset;
  }
  EXPECT_THAT(frames_at(27), testing::SizeIs(1));
}

TEST(JvmDecoder, EachInstructionOfAnArm64MethodHasItsWayBack) {
  Vm vm(fuzz::Packed<uint32_t>({0xd100c3ff,    // sub sp, sp, #48
                                0xa9027bfd,    // stp x29, x30, [sp, #32]
                                0xd503201f,    // nop
                                0xd503201f,    // nop
                                0x94000000,    // bl
                                0xa9427bfd,    // ldp x29, x30, [sp, #32]
                                0x9100c3ff,    // add sp, sp, #48
                                0xd65f03c0}),  // ret
        kArm64);
  const auto in_registers = [](int top) {
    return WayBack{RuleValue::Of(31, top), RuleValue::Of(30, 0), RuleValue::Of(29, 0)};
  };
  const WayBack in_frame{RuleValue::Of(31, 48), RuleValue::At(31, 40), RuleValue::At(31, 32)};
  EXPECT_EQ(vm.WayBackAt(0), in_registers(0));
  EXPECT_EQ(vm.WayBackAt(4), in_registers(48));
  EXPECT_EQ(vm.WayBackAt(8), in_frame);
  EXPECT_EQ(vm.WayBackAt(20), in_frame);
  EXPECT_EQ(vm.WayBackAt(24), in_registers(48));
  EXPECT_EQ(vm.WayBackAt(28), in_registers(0));
}

TEST(JvmDecoder, GeneratedClassesHaveTheSameNameInEveryRun) {
  EXPECT_EQ(ClassNameOf("java/util/Map$Entry"), "java.util.Map$Entry");
  EXPECT_EQ(ClassNameOf("a/B$$Lambda$14"), "a.B$$Lambda");
  EXPECT_EQ(ClassNameOf("a/B$$Lambda$14+0x0000000800c01000"), "a.B$$Lambda");
  EXPECT_EQ(ClassNameOf("a/B$$Lambda+0x00007f1c4c001000"), "a.B$$Lambda");
  EXPECT_EQ(ClassNameOf("a/B$$Lambda$Own"), "a.B$$Lambda$Own");
}

TEST(JvmDecoder, OtherVersionsAreRefusedByName) {
  for (const char* release : {"1.8.0_392", "26.0.1", ""}) {
    EXPECT_THAT(MessageOf(CreateDecoder(release, kX86_64, {}).status()),
                testing::AllOf(testing::HasSubstr(release), testing::HasSubstr("11 to 25")));
  }
}

TEST(JvmDecoder, PackedNumbersReadBackInBothCodings) {
  std::mt19937 random(1);
  HotSpotImage image("");
  for (int round = 0; round < 2000; ++round) {
    const uint32_t unused = round % 2;
    const uint32_t number = random() >> random() % 32;
    image.bytes.clear();
    uint32_t rest = number;
    for (; rest >= 192 - unused && image.bytes.size() < 4; rest /= 64) {
      rest -= 192 - unused;
      image.bytes += static_cast<char>(192 + rest % 64);
    }
    image.bytes += static_cast<char>(rest + unused);
    PackedReader reader(image, HotSpotImage::kStart, unused != 0 ? 21 : 17);
    ASSERT_EQ(reader.Unsigned(), number);
    ASSERT_TRUE(reader.ok());
  }
}

TEST(JvmDecoder, AWordOfGarbageGivesFewerFramesAndNeverOthers) {
  std::mt19937_64 random(1);
  Vm vm;
  const std::string sound = vm.image.bytes;
  int damaged = 0;
  for (int round = 0; round < 3000; ++round) {
    vm.image.bytes = sound;
    // The top bits make it no text, and no address.
    const uint64_t garbage = round % 2 == 0 ? 0 : random() | 0xf0f0f0f0f0f0f0f0;
    vm.image.bytes.replace(random() % vm.image.data_size / 8 * 8, 8, fuzz::BytesOf(garbage));
    std::string path;
    for (const ManagedFrame& frame :
         vm.Ask({kCode, vm.image.code + HotSpotImage::kSafepointOffset, random() % 2}).frames) {
      path += frame.function + ' ';
    }
    ASSERT_THAT(path, testing::AnyOf("", "a.Outer.run ", "b.Inner.step a.Outer.run ")) << round;
    damaged += !path.starts_with("b.");
  }
  EXPECT_GT(damaged, 100);
}

}  // namespace
}  // namespace tracerd::jvm
