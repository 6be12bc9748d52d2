// Turns what a sample saw of a managed runtime, such as a pointer to a method, into names. A
// decoder runs in the symbol helper, and is a function of the runtime's ELF file and the target's
// memory.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"
#include "lib/binary/elf_file.h"
#include "lib/runtimes/target_memory.h"

namespace tracerd::inline runtimes {

struct ManagedFrame {
  std::string function;
  std::string file;
  uint32_t line = 0;

  bool operator==(const ManagedFrame&) const = default;
};

// Each runtime gives the words of its questions and answers their meaning.
using RuntimeQuestion = std::array<uint64_t, 4>;

struct RuntimeAnswer {
  // Innermost first. Several where calls were inlined; none where the memory made no sense.
  std::vector<ManagedFrame> frames;
  std::vector<uint64_t> words;
  // The same question will always have this answer. Otherwise each batch of samples asks again.
  bool lasts = false;
};

class RuntimeDecoder {
 public:
  virtual ~RuntimeDecoder() = default;
  virtual RuntimeAnswer Answer(TargetMemory& memory, const RuntimeQuestion& question) = 0;
  // Such as "CPython 3.11.2", for the user. It is asked after answers, until it is not empty.
  virtual std::string Version() const { return ""; }
};

// The decoder for one process. `elf` is the file that holds the runtime, and lasts only for this
// call; adding `load_bias` to its addresses gives those of the process. The error for a version
// that is not known is shown to the user.
StatusOr<std::unique_ptr<RuntimeDecoder>> CreateDecoder(std::string_view runtime,
                                                        const ElfFile& elf, uint64_t load_bias);

}  // namespace tracerd::inline runtimes
