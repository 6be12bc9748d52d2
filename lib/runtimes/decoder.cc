#include "lib/runtimes/decoder.h"

#include "lib/runtimes/jvm/jvm_decoder.h"
#include "lib/runtimes/python/python_decoder.h"
#include "lib/runtimes/v8/decoder.h"

namespace tracerd::inline runtimes {

StatusOr<std::unique_ptr<RuntimeDecoder>> CreateDecoder(std::string_view runtime,
                                                        const ElfFile& elf, uint64_t load_bias) {
  if (runtime == "jvm") return jvm::CreateDecoder(elf, load_bias);
  if (runtime == "python") {
    ASSIGN_OR_RETURN(python::Build build, python::FindBuild(elf, load_bias));
    return python::CreateDecoder(std::move(build));
  }
  if (runtime == "v8") return CreateV8Decoder(elf);
  return Unsupported("no runtime is called \"{}\"", runtime);
}

}  // namespace tracerd::inline runtimes
