// How often a source samples.
#pragma once

#include <cstdint>

namespace tracerd::inline spec {

// A spec's `frequency` that asks for the highest rate that the host's kernel allows.
inline constexpr uint32_t kHighestFrequency = UINT32_MAX;

}  // namespace tracerd::inline spec
