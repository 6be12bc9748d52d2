#include "daemon/sources/waits/thread_accounts.h"

#include <algorithm>

namespace tracerd::sources::waits {
namespace {

// The state may have turned out to be another, which then has the most new time.
void Repay(uint64_t advance_ns, size_t state, StateTimes& times) {
  for (uint64_t* from = &times[state];; from = &*std::ranges::max_element(times)) {
    const uint64_t part_ns = std::min(advance_ns, *from);
    *from -= part_ns;
    advance_ns -= part_ns;
    if (advance_ns == 0 || std::ranges::max(times) == 0) return;
  }
}

}  // namespace

StateTimes ThreadAccounts::Update(const thread_record& record, uint64_t patience_ns) {
  const wait_thread& thread = record.thread;
  Account& account = accounts_[thread.serial];
  account.round = round_;
  StateTimes times{};
  if (record.time_ns > account.time_ns) {
    account.time_ns = record.time_ns;
    for (size_t state = 0; state < times.size(); ++state) {
      times[state] = thread.ns[state] - std::min<uint64_t>(thread.ns[state], account.seen[state]);
      account.seen[state] += times[state];
    }
    if (thread.since_ns != std::exchange(account.since_ns, thread.since_ns)) {
      Repay(std::exchange(account.advance_ns, 0), account.advance_state, times);
    }
    const uint64_t open_ns = record.time_ns - std::min(record.time_ns, thread.since_ns);
    const bool is_undecided = thread.state == STATE_OTHER || thread.reason == REASON_FUTEX ||
                              thread.reason == REASON_SIGNAL;
    if (open_ns > account.advance_ns && (!is_undecided || open_ns >= patience_ns)) {
      account.advance_state = std::min<size_t>(thread.state, STATE_OTHER);
      times[account.advance_state] += open_ns - std::exchange(account.advance_ns, open_ns);
    }
  }
  if (record.tag.kind == RECORD_THREAD_GONE) accounts_.erase(thread.serial);
  return times;
}

void ThreadAccounts::ForgetOld() {
  absl::erase_if(accounts_, [this](const auto& entry) { return entry.second.round + 2 < round_; });
  ++round_;
}

}  // namespace tracerd::sources::waits
