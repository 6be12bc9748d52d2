// The memory of a Node process.
#include "lib/binary/bytes.h"
#include "lib/runtimes/v8/decoder.h"
#include "lib/runtimes/v8/maglev.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"
#include "tests/support/v8_image.h"

namespace tracerd::fuzz {
namespace {

using rig::V8Image;
using Question = V8FrameQuestion;

// An input is a question, and then the heap.
bool NameFrame(std::string_view input) {
  if (input.size() < sizeof(RuntimeQuestion)) return false;
  const auto question = LoadAt<RuntimeQuestion>(input, 0);
  V8Image image(input.substr(sizeof question));
  const std::unique_ptr<RuntimeDecoder> decoder = CreateV8Decoder(V8Image::Layout());
  const RuntimeAnswer answer = decoder->Answer(image, question);
  Require(answer.frames.size() <= 65, "inlining is bounded");
  for (const ManagedFrame& frame : answer.frames) {
    Require(!frame.function.empty() && frame.function.size() <= 16384, "a name is bounded");
  }
  Require(decoder->Answer(image, question).frames == answer.frames, "caches change no answer");
  return !answer.frames.empty();
}

Seeds HeapSeeds() {
  V8Image image;
  const uint64_t script =
      image.Script(1, image.String(u"file:///a%20b.js", 7), image.String(u"€\r\n2\n3\n4", 46));
  const V8Image::Function outer = image.AddFunction(image.String(u"outer", 3), script, 0, 3, 2);
  const V8Image::Function inner = image.AddFunction(image.String(u"😀", 1), script, 5, 7);
  const uint64_t code = image.OptimisedCode(outer, 3, inner, 7);
  const uint32_t compiled = Question::kIsFrame | Question::kIsCompiled;
  Seeds seeds;
  for (const Question& question :
       {Question{outer.bytecode, outer.closure, 0, 66},
        Question{code, outer.closure, 0, 0, compiled},
        Question{code, outer.shared, outer.identity, 0, compiled | Question::kIsCaptured}}) {
    seeds.push_back(BytesOf(question) + image.bytes());
  }
  return seeds;
}

// Moving bytes would break every pointer. Copying a word makes cycles and objects of a wrong type.
void ChangeWord(std::string& input, Mutator& mutator) {
  const std::vector<uint64_t> words = WordsOf(input);
  if (words.empty()) return;
  const size_t index = mutator.Below(words.size());
  const uint64_t choices[] = {words[mutator.Below(words.size())],
                              mutator.MutateNumber(words[index]),
                              mutator.MutateNumber(words[index] >> 32) << 32};
  input.replace(8 * index, 8, BytesOf(choices[mutator.Below(3)]));
}

bool ReadTables(std::string_view input) {
  const Parts parts(input);
  const uint32_t offset = LoadAt<uint8_t>(parts[0], 0);
  const std::optional<uint32_t> in_bytecode =
      V8BytecodeOffsetAt(parts[1], parts[2], parts[3], offset);
  Require(!in_bytecode || *in_bytecode < parts[2].size(), "an offset is in the bytecode");
  for (const bool is_arm64 : {false, true}) {
    V8MaglevPositionAt({is_arm64, parts[1], parts[2], parts[3], parts[4]}, offset);
  }
  return V8PositionAt(parts[1], offset).offset.has_value();
}

Seeds TableSeeds() {
  const std::string safepoints = Packed<uint32_t>({0, 2, 0x91, 0, 0x210102, 0x250208});
  const std::string relocations = {0, 0, 0, 0, 0, 0x4b, 0, 0, 0, 9, 4, 0x47, 0, 0, 0, 5, 32, 0x47};
  return {Parts::Join({"\x04", "\x02\x08\x03\x04\x7e\x0f\x85\x15", safepoints, relocations,
                       Packed<uint64_t>({4, 0})})};
}

const Registered<Parser> kHeaps({.target = "v8_memory",
                                 .name = "heaps",
                                 .seeds = HeapSeeds,
                                 .run = NameFrame,
                                 .mutate = ChangeWord});
const Registered<Parser> kTables(
    {.target = "v8_memory", .name = "tables", .seeds = TableSeeds, .run = ReadTables});

}  // namespace
}  // namespace tracerd::fuzz
