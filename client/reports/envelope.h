// What every result carries besides its rows: the header, notes, losses and the summary.
#pragma once

#include <memory>

#include "lib/base/output.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline reports {

// As JSON lines. The summaries are written by Finish, so it must come after the reports.
std::unique_ptr<Consumer> MakeJsonEnvelope(Output& out);

// As notes on stderr. `verbose` adds the grants and each source's totals.
std::unique_ptr<Consumer> MakeNotices(bool verbose);

}  // namespace tracerd::inline reports
