// The decoder of Node's frames, on heaps that are made up. node_test.cc has real ones.
#include <gmock/gmock.h>

#include <random>

#include "lib/runtimes/v8/decoder.h"
#include "lib/runtimes/v8/maglev.h"
#include "tests/support/v8_image.h"

namespace tracerd {
namespace {

using rig::V8Image;
using testing::ElementsAre;
using testing::IsEmpty;
using Question = V8FrameQuestion;

constexpr uint32_t kCompiled = Question::kIsFrame | Question::kIsCompiled;
constexpr uint32_t kCaptured = Question::kIsFrame | Question::kIsCaptured;

class V8DecoderTest : public testing::Test {
 protected:
  std::vector<ManagedFrame> Frames(const Question& question) {
    return decoder_->Answer(image_, question.Words()).frames;
  }

  V8Image image_;
  const std::unique_ptr<RuntimeDecoder> decoder_ = CreateV8Decoder(V8Image::Layout());
  const uint64_t script_ = image_.Script(1, image_.String(u"a.js"), image_.String(u"1\n2\n3\n4"));
  const V8Image::Function outer_ = image_.AddFunction(image_.String(u"outer"), script_, 0, 2);
  const V8Image::Function inner_ = image_.AddFunction(image_.String(u"inner"), script_, 4, 6);
  const uint64_t code_ = image_.OptimisedCode(outer_, 2, inner_, 6);
};

TEST_F(V8DecoderTest, RandomFunctionsHaveTheirNamesAndLines) {
  const std::pair<std::u16string, std::string> letters[] = {
      {u"a", "a"}, {u"é", "é"}, {u"€", "€"}, {u"😀", "😀"}, {u"_", "_"}};
  const std::u16string line_ends[] = {u"\n", u"\r\n", u"\r", u"\u2028"};
  std::mt19937 random(7);
  for (uint32_t id = 2; id < 300; ++id) {
    std::u16string name, source;
    ManagedFrame expected{.file = "/my app/a.js", .line = 1 + static_cast<uint32_t>(random() % 40)};
    for (size_t left = 1 + random() % 9; left > 0; --left) {
      const auto& [units, text] = letters[random() % std::size(letters)];
      name += units;
      expected.function += text;
    }
    for (uint32_t line = 1; line < expected.line; ++line) source += name + line_ends[random() % 4];
    const uint32_t position = source.size() + random() % name.size();
    const uint64_t script = image_.Script(id, image_.String(u"file:///my%20app/a.js?v=2", random()),
                                          image_.String(source + name + u"\n\n", random()));
    const V8Image::Function function =
        image_.AddFunction(image_.String(name, random()), script, 0, position, random() % 100);
    EXPECT_THAT(Frames({function.bytecode, function.closure, 0, 66}), ElementsAre(expected));
    const uint64_t code = image_.OptimisedCode(outer_, 2, function, position);
    EXPECT_THAT(Frames({code, outer_.closure, 0, 0, kCompiled}),
                ElementsAre(expected, ManagedFrame{"outer", "a.js", 2}));
  }
}

TEST_F(V8DecoderTest, AClosureThatHasGoneIsKnownOnlyFromAnEarlierSample) {
  const Question moved = {code_, inner_.closure, 0, 0, kCompiled};
  EXPECT_THAT(Frames(moved), IsEmpty());
  EXPECT_THAT(Frames({outer_.bytecode, inner_.closure}), IsEmpty());
  const std::vector<ManagedFrame> frames = Frames({code_, outer_.closure, 0, 0, kCompiled});
  EXPECT_THAT(frames,
              ElementsAre(ManagedFrame{"inner", "a.js", 4}, ManagedFrame{"outer", "a.js", 2}));
  EXPECT_EQ(Frames(moved), frames);
  image_.SetField(script_, 64, uint64_t{2} << 32);
  EXPECT_THAT(Frames(moved), IsEmpty());
}

TEST_F(V8DecoderTest, ACaptureNamesNothingThatHasTakenItsPlace) {
  Question question = {code_, outer_.shared, outer_.identity, 0x90909090,
                       kCompiled | kCaptured | Question::kHasCodeBytes};
  EXPECT_EQ(Frames(question).size(), 2);
  question.detail = 0;
  EXPECT_THAT(Frames(question), ElementsAre(ManagedFrame{"outer", "a.js", 1}));
  image_.SetField(script_, 64, uint64_t{2} << 32);
  question.detail = 0x90909090;
  EXPECT_THAT(Frames(question), IsEmpty());
}

TEST_F(V8DecoderTest, AStringThatHoldsItselfIsRefused) {
  const uint64_t name = image_.String(u"loop", 3);
  image_.SetField(name, 16, name);
  const V8Image::Function function = image_.AddFunction(name, script_, 0, 0);
  EXPECT_THAT(Frames({function.bytecode, function.closure}), IsEmpty());
}

// The encodings are from `llvm-mc -triple=aarch64 -show-encoding`.
TEST(V8Maglev, ChecksGivePositionsOnArm64) {
  // nop; b.vs 32; nop; tbnz w0, #0, 36; nop; cbz x1, 40; nop; nop
  const uint32_t instructions[] = {0xd503201f, 0x540000e6, 0xd503201f, 0x370000c0,
                                   0xd503201f, 0xb40000a1, 0xd503201f, 0xd503201f};
  // The first two exits are in an inlined function, at 10 and 20. The third is at 30.
  std::string relocations = {0x47, 32, 10, 0,    0, 0, 0x4b, 0, 0, 0,    0, 0,  0x47, 4, 20,
                             0,    0,  0,  0x4b, 0, 0, 0,    0, 0, 0x47, 4, 30, 0,    0, 0};
  std::ranges::reverse(relocations);
  const std::string inlinings(kV8InliningBytes, '\0');
  const V8MaglevCode code = {
      .is_arm64 = true,
      .instructions = {reinterpret_cast<const char*>(instructions), sizeof instructions},
      .relocations = relocations,
      .inlinings = inlinings};
  EXPECT_EQ(V8MaglevPositionAt(code, 8).offset, 20);
  EXPECT_EQ(V8MaglevPositionAt(code, 8).inlining, 0);
  EXPECT_EQ(V8MaglevPositionAt(code, 16).offset, 30);
  EXPECT_EQ(V8MaglevPositionAt(code, 16).inlining, std::nullopt);
  EXPECT_EQ(V8MaglevPositionAt(code, 28).offset, std::nullopt);
}

}  // namespace
}  // namespace tracerd
