// The short form of scripts/fuzz: each parser's seeds, and the same mutations of them on every run.
#include <gtest/gtest.h>

#include "lib/base/text.h"
#include "tests/fuzz/parser.h"

namespace tracerd::fuzz {
namespace {

constexpr int kMutations = 600;

void MutateBytes(const std::vector<std::string_view>& words, std::string& bytes, Mutator& mutator) {
  const size_t at = mutator.Below(bytes.size() + 1);
  const size_t length = 1 + mutator.Below(8);
  const uint64_t number = mutator.MutateNumber(static_cast<uint8_t>(bytes[at]));
  switch (mutator.Below(words.empty() ? 5 : 7)) {
    case 0:
      bytes.erase(at, length);
      break;
    case 1:
      bytes.insert(at, bytes.substr(mutator.Below(bytes.size() + 1), length));
      break;
    case 2:
      bytes.replace(at, length, reinterpret_cast<const char*>(&number), length);
      break;
    case 3:
    case 4:
      bytes.replace(at, 1, 1, static_cast<char>(number));
      break;
    default:
      bytes.insert(at, words[mutator.Below(words.size())]);
  }
}

void RunSeedsAndMutations(const Parser& parser) {
  const Seeds seeds = parser.seeds();
  ASSERT_FALSE(seeds.empty());
  for (const std::string& seed : seeds) EXPECT_TRUE(parser.run(seed)) << Printable(seed);

  Mutator mutator(1, std::bind_front(MutateBytes, Words(parser.words)));
  int accepted = 0;
  for (int round = 0; round < kMutations; ++round) {
    std::string input = seeds[round % seeds.size()];
    for (int left = 1 + mutator.Below(3); left > 0; --left) parser.Mutate(input, mutator);
    accepted += parser.run(input);
    ASSERT_FALSE(testing::Test::HasFailure()) << "the input was " << Printable(input);
  }
  EXPECT_GE(accepted, kMutations / 50) << "too few mutations get past the first checks";
}

using Fuzz = testing::TestWithParam<std::string>;

TEST_P(Fuzz, SeedsAndTheirMutationsKeepEveryInvariant) {
  for (const Parser* parser : ParsersOf(GetParam())) {
    SCOPED_TRACE(parser->name);
    RunSeedsAndMutations(*parser);
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, Fuzz, testing::ValuesIn(TargetNames()),
                         [](const auto& target) { return target.param; });

}  // namespace
}  // namespace tracerd::fuzz
