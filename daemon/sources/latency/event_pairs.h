// A latency source that times from one tracepoint to another.
#pragma once

#include "daemon/source/source.h"

namespace tracerd::sources::latency {

bool TimesEventPairs(const v1::SourceSpec& source);
StatusOr<std::unique_ptr<Source>> MakeEventPairSource(const SourceContext& context);

}  // namespace tracerd::sources::latency
