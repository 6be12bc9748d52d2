#include "lib/runtimes/jvm/stubs.h"

#include "lib/runtimes/jvm/reading.h"

namespace tracerd::inline runtimes::jvm {
namespace {

constexpr size_t kMaxParts = 4096;

// HotSpot does not publish this layout, which is the same in every supported version.
struct StubCodeDesc {
  uint64_t next, group, name, start, end;
};

}  // namespace

std::string Stubs::Describe(TargetMemory& memory, const Layout& layout, const Blob& blob,
                            uint64_t pc, bool is_interrupted, CodeFacts& facts) {
  if (blob.name == "Interpreter") {
    ReadCodelets(memory, layout);
    const bool is_entry = NameOfPart(memory, pc).starts_with("method entry point");
    facts.kind = is_entry ? CodeFacts::kMethodEntry : CodeFacts::kInterpreter;
    return blob.name;
  }
  if (blob.name.starts_with("I2C/C2I")) {
    facts.kind = CodeFacts::kAdapter;
  } else if (!is_interrupted && pc == ValueAt(memory, layout.statics.call_stub_return)) {
    facts.kind = CodeFacts::kCallStub;
  } else if (!is_interrupted && !facts.follows_call &&
             blob.name.find("continuation") != std::string::npos) {
    facts.kind = CodeFacts::kReturnBarrier;
  }
  ReadRoutines(memory);
  std::string name = NameOfPart(memory, pc);
  return name.empty() ? blob.name : name;
}

std::string Stubs::NameOfPart(TargetMemory& memory, uint64_t pc) const {
  const auto part = parts_.upper_bound(pc);
  return part != parts_.end() && part->second.start <= pc ? CStringAt(memory, part->second.name)
                                                          : "";
}

void Stubs::ReadCodelets(TargetMemory& memory, const Layout& layout) {
  const uint64_t queue = ValueAt(memory, layout.statics.interpreter);
  const uint64_t buffer = ValueAt(memory, queue + layout.interpreter.buffer);
  const auto used = ValueAt<uint32_t>(memory, queue + layout.interpreter.end);
  for (size_t i = 0; i < kMaxParts && codelet_bytes_ < used && parts_.size() < kMaxParts; ++i) {
    const uint64_t codelet = buffer + codelet_bytes_;
    const auto size = ValueAt<uint32_t>(memory, codelet + layout.interpreter.codelet_size);
    if (size == 0) return;
    parts_[codelet + size] = {codelet,
                              ValueAt(memory, codelet + layout.interpreter.codelet_description)};
    codelet_bytes_ += size;
  }
}

// The list starts with the newest, which has no end while it is being generated.
void Stubs::ReadRoutines(TargetMemory& memory) {
  uint64_t address = list_ != 0 ? ValueAt(memory, list_) : 0;
  const uint64_t known = newest_routine_;
  for (size_t i = 0; i < kMaxParts && address != known && parts_.size() < kMaxParts; ++i) {
    const std::optional<StubCodeDesc> routine = memory.Load<StubCodeDesc>(address);
    if (!routine) return;
    if (routine->end > routine->start) {
      parts_[routine->end] = {routine->start, routine->name};
      if (newest_routine_ == known) newest_routine_ = address;
    }
    address = routine->next;
  }
}

}  // namespace tracerd::inline runtimes::jvm
