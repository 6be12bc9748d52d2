// The decoder for HotSpot. lib/runtimes/jvm/questions.h says what it answers.
#pragma once

#include "lib/binary/architecture.h"
#include "lib/runtimes/decoder.h"
#include "lib/runtimes/jvm/layout.h"

namespace tracerd::inline runtimes::jvm {

// `elf` is libjvm.so.
StatusOr<std::unique_ptr<RuntimeDecoder>> CreateDecoder(const ElfFile& elf, uint64_t load_bias);

// `release` is such as "17.0.15".
StatusOr<std::unique_ptr<RuntimeDecoder>> CreateDecoder(std::string_view release,
                                                        const Architecture& cpu, Symbols symbols);

}  // namespace tracerd::inline runtimes::jvm
