// A Perfetto trace: CPU scheduling tracks, a slice for each call of the function graph, and every
// other event with its fields.
#pragma once

#include <memory>

#include "lib/base/output.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline formats {

std::unique_ptr<Consumer> MakePerfettoTrace(Output& out);

}  // namespace tracerd::inline formats
