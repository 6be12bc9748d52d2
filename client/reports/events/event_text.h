// Events as text, in the layout of the kernel's `trace` file.
#pragma once

#include <memory>

#include "lib/base/output.h"
#include "lib/spec/trace_options.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline reports::inline events {

std::unique_ptr<Consumer> MakeEventText(Output& out, const TraceOptions& options);

}  // namespace tracerd::inline reports::inline events
