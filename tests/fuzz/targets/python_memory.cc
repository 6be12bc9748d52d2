// The memory of a CPython process and its list of offsets, through the decoder; and the kernel's
// record of its frames.
#include "daemon/stacks/runtimes/python/capture_reader.h"
#include "lib/runtimes/python/python_decoder.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"
#include "tests/support/python_image.h"

namespace tracerd::fuzz {
namespace {

namespace decoding = runtimes::python;

struct Process {
  explicit Process(int minor)
      : image(minor),
        stack_pointer(image.BlockIn(
            image.AddCode(U"Größe.run", U"shop.py", 7, "\x80\x02\xe9\x44\x01\xf8\xd8\x04\x08"),
            2)) {}

  rig::PythonImage image;
  uint64_t stack_pointer;
};

bool NameBlockedThread(decoding::Build build, TargetMemory& memory, uint64_t stack_pointer) {
  const auto decoder = decoding::CreateDecoder(std::move(build));
  const RuntimeAnswer thread = decoder->Answer(memory, {decoding::kBlockedThread, stack_pointer});
  Require(thread.words.size() <= 4096, "a chain of frames is bounded");
  bool named = false;
  for (stacks::python::CaptureReader reader(thread.words); reader.Next();) {
    const python_entry& entry = reader.entry();
    if (entry.kind != PYTHON_FRAME) continue;
    const RuntimeAnswer code =
        decoder->Answer(memory, {decoding::kCode, entry.address, entry.fingerprint});
    Require(code.frames.size() == 1, "code that has not changed has its name");
    Require(std::ranges::is_sorted(code.words, {}, [](uint64_t word) { return word >> 32; }),
            "lines come in the order of their instructions");
    Require(decoder->Answer(memory, {decoding::kCode, entry.address, entry.fingerprint ^ 8})
                .frames.empty(),
            "other code at that address has none");
    named = true;
  }
  return named;
}

bool ReadPythonMemory(std::string_view input) {
  bool named = false;
  for (int minor = 9; minor <= 12; ++minor) {
    Process process(minor);
    process.image.bytes = input;
    named |= NameBlockedThread(process.image.build, process.image, process.stack_pointer);
  }
  return named;
}

// In place, since the memory is full of addresses.
void MutatePythonMemory(std::string& input, Mutator& mutator) {
  const size_t words = input.size() / 8;
  if (words == 0) return;
  const size_t at = mutator.Below(words) * 8;
  std::string word = input.substr(at, 8);
  mutator.MutateBytes(word);
  word.resize(8);
  const uint64_t pointer = rig::PythonImage::kStart + mutator.Below(words) * 8;
  input.replace(at, 8, mutator.OneIn(2) ? word : BytesOf(pointer));
}

Seeds PythonMemorySeeds() {
  Seeds seeds;
  for (int minor = 9; minor <= 12; ++minor) seeds.push_back(Process(minor).image.bytes);
  return seeds;
}

bool ReadOffsets(std::string_view input) {
  bool accepted = false;
  for (const uint32_t version : {0x030d0000, 0x030e0000, 0x030f0000}) {
    const auto build = decoding::DescribeBuild(version, rig::PythonImage::kStart, input);
    if (!build.ok()) continue;
    accepted = true;
    const python_layout& layout = build->layout;
    Require(
        layout.frame_bytes >= layout.frame_code + 8 && layout.code_bytes >= layout.code_name + 8,
        "the kernel reads enough of each object");
    Process process(12);
    NameBlockedThread(*build, process.image, process.stack_pointer);
  }
  return accepted;
}

// A list as 3.13 has it, with only the fields that are checked.
Seeds OffsetSeeds() {
  std::string list = "xdebugpy" + std::string(1100, '\0');
  for (const auto& [index, value] : std::initializer_list<std::pair<size_t, uint64_t>>{
           {5, 40}, {23, 72}, {28, 80}, {34, 208}, {65, 16}, {68, 32}, {69, 16}}) {
    list.replace(8 * index, 8, BytesOf(value));
  }
  return {list};
}

bool ReadCapture(std::string_view input) {
  const std::vector<uint64_t> words = WordsOf(input);
  const std::string_view whole(reinterpret_cast<const char*>(words.data()), 8 * words.size());
  bool any = false;
  for (stacks::python::CaptureReader reader(words); reader.Next(); any = true) {
    RequireInside(reader.name(), whole);
    RequireInside(reader.file(), whole);
  }
  return any;
}

Seeds CaptureSeeds() {
  return {BytesOf(python_entry{.name_bytes = 3, .file_bytes = 5}) + "runab.py" +
          BytesOf(python_entry{.kind = PYTHON_WHOLE})};
}

const Registered<Parser> kPythonMemory({.target = "python_memory",
                                        .name = "memory",
                                        .seeds = PythonMemorySeeds,
                                        .run = ReadPythonMemory,
                                        .mutate = MutatePythonMemory});
const Registered<Parser> kOffsets({.target = "python_memory",
                                   .name = "offsets",
                                   .seeds = OffsetSeeds,
                                   .run = ReadOffsets,
                                   .mutate = MutatePythonMemory});
const Registered<Parser> kCapture(
    {.target = "python_memory", .name = "capture", .seeds = CaptureSeeds, .run = ReadCapture});

}  // namespace
}  // namespace tracerd::fuzz
