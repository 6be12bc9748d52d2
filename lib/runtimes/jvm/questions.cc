#include "lib/runtimes/jvm/questions.h"

namespace tracerd::inline runtimes::jvm {
namespace {

constexpr size_t kWordsOfCode = 8;
constexpr size_t kWordsOfWayBack = 3;
constexpr uint64_t kNoOffset = UINT64_MAX;

uint64_t Pack(const RuleValue& value) {
  return uint64_t{static_cast<uint32_t>(value.offset)} << 32 | uint64_t{value.load} << 8 |
         value.base;
}

RuleValue Unpack(uint64_t word) {
  return {.base = static_cast<uint8_t>(word),
          .load = (word >> 8 & 1) != 0,
          .offset = static_cast<int32_t>(word >> 32)};
}

}  // namespace

std::vector<uint64_t> ToWords(const CodeFacts& facts) {
  std::vector<uint64_t> words = {
      facts.kind,         facts.blob,
      facts.identity,     facts.compile_id,
      facts.frame_bytes,  facts.follows_call,
      facts.is_safepoint, facts.original_pc_offset ? *facts.original_pc_offset : kNoOffset};
  if (const std::optional<WayBack>& way = facts.way_back) {
    words.insert(words.end(),
                 {Pack(way->stack_pointer), Pack(way->return_address), Pack(way->frame_pointer)});
  }
  return words;
}

std::optional<CodeFacts> CodeFactsFrom(std::span<const uint64_t> words) {
  if (words.size() < kWordsOfCode || words[0] > CodeFacts::kStub) return std::nullopt;
  CodeFacts facts{.kind = static_cast<CodeFacts::Kind>(words[0]),
                  .blob = words[1],
                  .identity = words[2],
                  .compile_id = words[3],
                  .frame_bytes = static_cast<uint32_t>(words[4]),
                  .follows_call = words[5] != 0,
                  .is_safepoint = words[6] != 0};
  if (words[7] != kNoOffset) facts.original_pc_offset = static_cast<uint32_t>(words[7]);
  if (const auto way = words.subspan(kWordsOfCode); way.size() == kWordsOfWayBack) {
    facts.way_back = {Unpack(way[0]), Unpack(way[1]), Unpack(way[2])};
  }
  return facts;
}

std::vector<uint64_t> ToWords(const FreeCounts& counts) {
  return {counts.are_kept, counts.methods, counts.code, counts.last_collection_ms};
}

std::optional<FreeCounts> FreeCountsFrom(std::span<const uint64_t> words) {
  if (words.size() != 4) return std::nullopt;
  return FreeCounts{words[0] != 0, words[1], words[2], words[3]};
}

}  // namespace tracerd::inline runtimes::jvm
