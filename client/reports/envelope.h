// What every result carries besides its rows: the header, notes, losses and the summary.
#pragma once

#include <deque>
#include <memory>

#include "lib/analysis/fold_room.h"
#include "lib/base/output.h"
#include "lib/formats/json.h"
#include "lib/stream/consumer.h"

namespace tracerd::inline reports {

// As JSON lines. Finish writes the ledger's approximations and the summaries, so it must come after
// the reports.
std::unique_ptr<Consumer> MakeJsonEnvelope(Output& out, const FoldLedger& ledger);

void WriteApproximation(JsonWriter& json, uint64_t time_ns, std::string_view text);

// As notes on stderr. `verbose` adds the grants and each source's totals.
std::unique_ptr<Consumer> MakeNotices(bool verbose, const std::deque<FoldLedger>& ledgers);

}  // namespace tracerd::inline reports
