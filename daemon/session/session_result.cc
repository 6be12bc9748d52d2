#include "daemon/session/session_result.h"

#include <algorithm>

namespace tracerd::inline session {

StatusOr<std::string> SessionResult::Snapshot(const Caller& caller) {
  return store_.Save(caller, spec_, history_, &snapshots_);
}

StatusOr<std::string> SessionResult::SaveAtEnd() {
  // A flight recorder's results are what its triggers have saved.
  if (std::ranges::any_of(spec_.sources(), &v1::SourceSpec::trigger)) return "";
  return SaveAtShutdown();
}

StatusOr<std::string> SessionResult::SaveAtShutdown() {
  // Those who scrape a published session have its results, and each restart would add a file.
  if (spec_.publish() || spec_.publish_profile()) return "";
  if (spec_.history().enabled()) return "";
  const HistoryTotals totals = history_.totals();
  if (totals.rows == totals.cleared_rows) return "";
  return store_.Save(owner_, spec_, history_, nullptr);
}

}  // namespace tracerd::inline session
