#include "daemon/stacks/runtimes/python/code_names.h"

#include <absl/strings/ascii.h>

#include "lib/runtimes/python/line_table.h"
#include "lib/runtimes/python/python_decoder.h"

namespace tracerd::inline stacks::python {
namespace {

constexpr size_t kMaxCached = 28'000;

RuntimeQuestion QuestionFor(const python_entry& entry) {
  return {runtimes::python::kCode, entry.address, entry.fingerprint};
}

// The kernel does not check that what it read is a code object.
bool IsName(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isprint);
}

}  // namespace

void CodeNames::StartBatch() {
  const uint64_t generation = decoder_.frames().generation();
  const bool is_outdated = std::exchange(generation_, generation) != generation;
  if (is_outdated || decoded_.size() > kMaxCached) decoded_ = {};
  if (is_outdated || sent_.size() > kMaxCached) sent_ = {};
}

CodeAddress CodeNames::Add(const ManagedFrame& frame) {
  // From 3.13, a frame with these names checks what a class's __init__ has returned.
  if (frame.file == "__init__" && frame.function == "__init__") return {};
  return decoder_.frames().Add(kRuntimeName, frame);
}

void CodeNames::Ask(std::span<const uint64_t> capture) {
  for (CaptureReader reader(capture); reader.Next();) {
    const python_entry& entry = reader.entry();
    if (entry.kind != PYTHON_FRAME) continue;
    const Code code(entry.address, entry.fingerprint);
    if (decoded_.contains({code, entry.instruction})) continue;
    decoder_.Find(QuestionFor(entry));
    if (!sent_.contains(code) && IsName(reader.name()) && IsName(reader.file())) {
      sent_[code] = Add({std::string(reader.name()), std::string(reader.file())});
    }
  }
}

std::optional<CodeAddress> CodeNames::Find(const python_entry& entry) {
  const Instruction instruction(Code(entry.address, entry.fingerprint), entry.instruction);
  if (const auto known = decoded_.find(instruction); known != decoded_.end()) return known->second;
  const KnownAnswer& answer = decoder_.Get(QuestionFor(entry));
  if (answer.frames.empty()) {
    const auto sent = sent_.find(instruction.first);
    return sent != sent_.end() ? std::optional(sent->second) : std::nullopt;
  }
  ManagedFrame frame = decoder_.frames().FrameAt(answer.frames.front());
  if (entry.instruction >= 0)
    frame.line = runtimes::python::LineOf(answer.words, entry.instruction);
  return decoded_[instruction] = Add(frame);
}

}  // namespace tracerd::inline stacks::python
