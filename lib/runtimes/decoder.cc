#include "lib/runtimes/decoder.h"

#include "lib/runtimes/v8/decoder.h"

namespace tracerd::inline runtimes {

StatusOr<std::unique_ptr<RuntimeDecoder>> CreateDecoder(std::string_view runtime,
                                                        const ElfFile& elf,
                                                        [[maybe_unused]] uint64_t load_bias) {
  if (runtime == "v8") return CreateV8Decoder(elf);
  return Unsupported("no runtime is called \"{}\"", runtime);
}

}  // namespace tracerd::inline runtimes
