#include "lib/runtimes/python/python_decoder.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "tests/support/python_image.h"

namespace tracerd {
namespace {

namespace decoding = runtimes::python;
using rig::PythonImage;

RuntimeAnswer Ask(PythonImage& image, uint64_t code, uint64_t fingerprint) {
  return decoding::CreateDecoder(image.build)->Answer(image, {decoding::kCode, code, fingerprint});
}

uint64_t FingerprintOf(PythonImage& image, uint64_t code, uint64_t unread_texts = 0) {
  return decoding::ReadCodeObject(image, image.layout(), code, unread_texts).value().fingerprint;
}

// Through a JSON parser, which is not ours.
std::string Utf8(std::u32string_view text) {
  std::string escaped;
  for (const uint32_t point : text) {
    escaped += point < 0x10000 ? fmt::format("\\u{:04x}", point)
                               : fmt::format("\\u{:04x}\\u{:04x}", 0xd7c0 + (point >> 10),
                                             0xdc00 + (point & 0x3ff));
  }
  return nlohmann::json::parse('"' + escaped + '"');
}

std::u32string RandomText(std::mt19937& random) {
  const uint32_t limit = std::array{0x80, 0x100, 0xd800, 0x110000}[random() % 4];
  std::u32string text(1 + random() % 15, 0);
  for (char32_t& point : text) {
    point = random() % limit;
    if (point >= 0xd800 && point < 0xe000) point = 'a';
  }
  return text;
}

TEST(PythonDecoder, AnyNameReadsBackAndOtherCodeAtItsAddressGetsNone) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const int minor = 9 + round % 4;
    std::u32string name = RandomText(random), file = RandomText(random);
    uint32_t line = random() % 10000;
    std::string table = "\x80\x02";
    PythonImage before(minor);
    const uint64_t code = before.AddCode(name, file, line, table);
    const uint64_t fingerprint = FingerprintOf(before, code);
    ASSERT_THAT(Ask(before, code, fingerprint).frames,
                testing::ElementsAre(ManagedFrame{Utf8(name), Utf8(file), line}));

    const uint32_t change = random() % 4;
    if (change == 0) name[random() % name.size()] ^= 1;
    if (change == 1) file[random() % file.size()] ^= 1;
    if (change == 2) ++line;
    if (change == 3) ++table[1];
    PythonImage after(minor);
    ASSERT_EQ(after.AddCode(name, file, line, table), code);
    const RuntimeAnswer answer = Ask(after, code, fingerprint);
    ASSERT_TRUE(answer.frames.empty() && !answer.lasts) << round;
  }
}

TEST(PythonDecoder, ATextThatWasNotInMemoryIsKnownByItsAddress) {
  PythonImage image(11);
  const uint64_t code = image.AddCode(U"run", U"shop.py", 3);
  const uint64_t fingerprint = FingerprintOf(image, code, 1 << PYTHON_NAME);
  EXPECT_EQ(Ask(image, code, fingerprint).frames.size(), 1);
  image.Set(code + image.layout().code_name, image.AddString(U"ran"));
  EXPECT_THAT(Ask(image, code, fingerprint).frames, testing::IsEmpty());
}

TEST(PythonDecoder, AnUnknownVersionIsRefusedByName) {
  const auto refusal = [](uint32_t version) {
    return MessageOf(decoding::DescribeBuild(version, 0, std::string(2000, 'x')).status());
  };
  EXPECT_EQ(refusal(0x031002f0), "it is CPython 3.16.2; tracerd knows 3.9 to 3.15");
  EXPECT_EQ(refusal(0), "it is a CPython before 3.9; tracerd knows 3.9 to 3.15");
  EXPECT_THAT(refusal(0x030e00a1), testing::HasSubstr("does not list its offsets"));
}

}  // namespace
}  // namespace tracerd
