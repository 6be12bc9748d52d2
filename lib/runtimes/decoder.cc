#include "lib/runtimes/decoder.h"

#include "lib/runtimes/jvm/jvm_decoder.h"
#include "lib/runtimes/v8/decoder.h"

namespace tracerd::inline runtimes {

StatusOr<std::unique_ptr<RuntimeDecoder>> CreateDecoder(std::string_view runtime,
                                                        const ElfFile& elf, uint64_t load_bias) {
  if (runtime == "jvm") return jvm::CreateDecoder(elf, load_bias);
  if (runtime == "v8") return CreateV8Decoder(elf);
  return Unsupported("no runtime is called \"{}\"", runtime);
}

}  // namespace tracerd::inline runtimes
