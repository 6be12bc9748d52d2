#include "daemon/session/session_result.h"

#include <algorithm>

namespace tracerd::inline session {

StatusOr<std::string> SessionResult::Snapshot(const Caller& caller) {
  return Save(caller, &snapshots_);
}

Status SessionResult::Read(const Caller& caller, const SubscribeOptions& options,
                           const std::function<Status(Subscription&)>& read) {
  const bool takes_all = !options.from_now && store_.SameFolder(caller, owner_);
  const bool reads_to_the_end = takes_all && !options.until_now;
  readers_ += reads_to_the_end;
  const std::unique_ptr<Subscription> subscription = history_.Subscribe(options);
  Status status = read(*subscription);
  if (takes_all) NoteTaken(subscription->rows_at_summary());
  readers_ -= reads_to_the_end;
  return status;
}

StatusOr<std::string> SessionResult::SaveIfUnread() {
  // A flight recorder's results are what its triggers have saved.
  if (std::ranges::any_of(spec_.sources(), &v1::SourceSpec::trigger)) return "";
  if (readers_ > 0 || history_.totals().rows <= taken_rows_ || tried_.exchange(true)) return "";
  return SaveIfAny();
}

StatusOr<std::string> SessionResult::SaveIfAny() {
  // Those who scrape a published session have its results, and each restart would add a file.
  if (spec_.publish() || spec_.publish_profile()) return "";
  const HistoryTotals totals = history_.totals();
  if (totals.rows == totals.cleared_rows) return "";
  return Save(owner_, nullptr);
}

StatusOr<std::string> SessionResult::Save(const Caller& caller, RecordingStore::Series* series) {
  ASSIGN_OR_RETURN(RecordingStore::Saved saved, store_.Save(caller, spec_, history_, series));
  if (store_.SameFolder(caller, owner_)) NoteTaken(saved.rows);
  return std::move(saved.name);
}

void SessionResult::NoteTaken(uint64_t rows) {
  uint64_t taken = taken_rows_;
  while (taken < rows && !taken_rows_.compare_exchange_weak(taken, rows)) {
  }
}

}  // namespace tracerd::inline session
