// Names the frames of Node. questions.h describes them.
#pragma once

#include "lib/runtimes/v8/layout.h"

namespace tracerd::inline runtimes {

StatusOr<std::unique_ptr<RuntimeDecoder>> CreateV8Decoder(const ElfFile& elf);
std::unique_ptr<RuntimeDecoder> CreateV8Decoder(V8Layout layout);

}  // namespace tracerd::inline runtimes
