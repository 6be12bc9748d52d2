#include "lib/runtimes/python/python_decoder.h"

#include <cstring>

#include "lib/runtimes/python/blocked_thread.h"
#include "lib/runtimes/python/code_object.h"
#include "lib/runtimes/python/line_table.h"

namespace tracerd::inline runtimes::python {
namespace {

template <typename Value>
std::vector<uint64_t> WordsOf(std::span<const Value> values) {
  static_assert(sizeof(Value) % 8 == 0);
  std::vector<uint64_t> words(values.size_bytes() / 8);
  if (!words.empty()) std::memcpy(words.data(), values.data(), values.size_bytes());
  return words;
}

class PythonDecoder final : public RuntimeDecoder {
 public:
  explicit PythonDecoder(Build build) : build_(std::move(build)) {}

  RuntimeAnswer Answer(TargetMemory& memory, const RuntimeQuestion& question) override {
    switch (question[0]) {
      case kLayout:
        return {.words = WordsOf<python_layout>({&build_.layout, 1}), .lasts = true};
      case kCode:
        return DescribeCode(memory, question[1], question[2]);
      case kBlockedThread:
        return {.words =
                    WordsOf<python_entry>(ReadBlockedThread(memory, build_.layout, question[1]))};
      default:
        return {};
    }
  }

  std::string Version() const override { return build_.name; }

 private:
  RuntimeAnswer DescribeCode(TargetMemory& memory, uint64_t address, uint64_t fingerprint) const {
    const std::optional<CodeObject> code =
        ReadCodeObject(memory, build_.layout, address, fingerprint & PYTHON_UNREAD_TEXTS);
    if (!code || code->fingerprint != fingerprint) return {};
    return {.frames = {{code->name, code->file, code->first_line}},
            .words = DecodeLineTable(build_.minor_version, code->line_table, code->first_line),
            .lasts = true};
  }

  const Build build_;
};

}  // namespace

std::unique_ptr<RuntimeDecoder> CreateDecoder(Build build) {
  return std::make_unique<PythonDecoder>(std::move(build));
}

}  // namespace tracerd::inline runtimes::python
