// The memory of a HotSpot process, through its decoder.
#include "daemon/stacks/messages.h"
#include "lib/runtimes/jvm/jvm_decoder.h"
#include "lib/runtimes/jvm/questions.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"
#include "tests/support/hotspot_image.h"

namespace tracerd::fuzz {
namespace {

using rig::HotSpotImage;

const HotSpotImage& SoundImage() {
  // push rbp; sub rsp, 32; add rsp, 32; pop rbp; ret
  static const HotSpotImage image("\x55\x48\x83\xec\x20\x48\x83\xc4\x20\x5d\xc3");
  return image;
}

bool AskEverything(HotSpotImage& image, std::string_view release, const Architecture& cpu) {
  const auto decoder = jvm::CreateDecoder(release, cpu, image.symbols).value();
  bool named = false;
  for (const RuntimeQuestion& question : std::initializer_list<RuntimeQuestion>{
           {jvm::kCodeCache},
           {jvm::kFreeCounts},
           {jvm::kCode, image.code, true},
           {jvm::kCode, image.code + HotSpotImage::kSafepointOffset, false},
           {jvm::kBytecode, image.inner_method, image.inner_bytecode + 9},
           {jvm::kBlobIdentity, image.blob, true},
           {jvm::kMethodIdentity, image.inner_method}}) {
    const RuntimeAnswer answer = decoder->Answer(image, question);
    WireWriter out;
    Write(out, answer);
    WireReader in(out.bytes());
    RuntimeAnswer received;
    Read(in, received);
    Require(in.Finish().ok() && received.frames == answer.frames && received.words == answer.words,
            "an answer reaches the daemon unchanged");
    if (question[0] != jvm::kCode || answer.words.empty()) continue;
    const std::optional<jvm::CodeFacts> facts = jvm::CodeFactsFrom(answer.words);
    Require(facts && facts->blob < question[1] && !answer.frames.empty(),
            "code has a name, and lies in its blob");
    named = true;
  }
  return named;
}

bool ReadMemory(std::string_view input) {
  HotSpotImage image = SoundImage();
  image.bytes = input;
  // To these the image is mostly garbage.
  AskEverything(image, input.size() % 2 == 0 ? "23" : "25", kX86_64);
  return AskEverything(image, "17", std::hash<std::string_view>()(input) % 2 ? kArm64 : kX86_64);
}

// In place, since the memory is full of addresses, and mostly outside the published tables.
void MutateMemory(std::string& input, Mutator& mutator) {
  const size_t size =
      mutator.OneIn(8) ? input.size() : std::min(input.size(), SoundImage().data_size);
  if (size < 8) return;
  const size_t at = mutator.Below(size / 8) * 8;
  std::string piece = input.substr(at, mutator.OneIn(2) ? 8 : 32);
  const size_t length = piece.size();
  mutator.MutateBytes(piece);
  piece.resize(length);
  if (mutator.OneIn(4))
    piece = BytesOf<uint64_t>(HotSpotImage::kStart + mutator.Below(size / 8) * 8);
  input.replace(at, piece.size(), piece);
}

// The blob as a compiled method, and as each other kind that has a name of at most seven letters.
Seeds MemorySeeds() {
  const std::string& method = SoundImage().bytes;
  Seeds seeds = {method, method, method};
  seeds[1].replace(method.find("nmethod"), 7, "routine");
  seeds[2].replace(method.find("nmethod"), 7, "I2C/C2I");
  return seeds;
}

const Registered<Parser> kMemory({.target = "hotspot_memory",
                                  .name = "memory",
                                  .seeds = MemorySeeds,
                                  .words = "Interpreter continuation $$Lambda$1 +0x",
                                  .run = ReadMemory,
                                  .mutate = MutateMemory});

}  // namespace
}  // namespace tracerd::fuzz
