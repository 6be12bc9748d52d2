// A source that adds its results up over intervals has a field `interval_ns` in its spec.
#pragma once

#include <optional>

#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline spec {

// Nothing for any other source.
std::optional<uint64_t> IntervalOf(const v1::SourceSpec& source);
// Does nothing to any other source.
void SetInterval(uint64_t interval_ns, v1::SourceSpec& source);

}  // namespace tracerd::inline spec
