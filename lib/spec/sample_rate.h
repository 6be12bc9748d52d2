// How often a source samples.
#pragma once

#include <cstdint>

namespace tracerd::inline spec {

// As a spec's `frequency`: as often as the host's kernel allows.
inline constexpr uint32_t kHighestFrequency = UINT32_MAX;

}  // namespace tracerd::inline spec
