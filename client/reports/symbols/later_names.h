// Names the frames that the traced host could not, from files that are at hand now.
#pragma once

#include <memory>

#include "client/reports/symbols/binary_finder.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline reports::inline symbols {

// Passes everything on to `consumer`. In rows of samples and of call counts, a frame that lacks a
// name or a line gets what `finder` can tell about it.
std::unique_ptr<Consumer> WithLaterNames(std::shared_ptr<BinaryFinder> finder,
                                         std::shared_ptr<Consumer> consumer);

}  // namespace tracerd::inline reports::inline symbols
