// Turns the stored use of workloads into the rows of lib/stream/past_usage.h.
#pragma once

#include "lib/stream/decoded_batch.h"
#include "lib/stream/row_copier.h"

namespace tracerd::inline history {

// A row that is partly in `window` counts by that part. Unless it `uses_accounts`, CPU time and
// memory are the workloads' own.
void CopyAsPastUsage(const Rows& rows, TimeWindow window, bool uses_accounts, RowCopier& out);

}  // namespace tracerd::inline history
