// The profile of a recording's samples that are in a range of time and pass the page's filters.
#pragma once

#include <memory>

#include "client/reports/symbols/binary_finder.h"
#include "client/web/survey.h"

namespace tracerd::inline web {

// `finder`, unless null, names frames. Of a wait, only the part that is in the range counts.
StatusOr<RangeProfile> FoldRange(const HeldRecording& recording, const Survey& survey,
                                 const Query& query, WallRange range,
                                 const std::shared_ptr<BinaryFinder>& finder,
                                 const IsAbandoned& is_abandoned);

}  // namespace tracerd::inline web
