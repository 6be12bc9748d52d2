#include "lib/runtimes/decoder.h"

namespace tracerd::inline runtimes {

StatusOr<std::unique_ptr<RuntimeDecoder>> CreateDecoder(std::string_view runtime,
                                                        [[maybe_unused]] const ElfFile& elf,
                                                        [[maybe_unused]] uint64_t load_bias) {
  return Unsupported("no runtime is called \"{}\"", runtime);
}

}  // namespace tracerd::inline runtimes
