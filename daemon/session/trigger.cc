#include "daemon/session/trigger.h"

#include "daemon/host/thread.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

namespace tracerd::inline session {
namespace {

// The other sources get this long to deliver what happened up to the trigger.
constexpr uint64_t kSnapshotDelayNs = 750 * kMillisecond;
constexpr uint64_t kDefaultIntervalNs = kMinute;

}  // namespace

Trigger::Trigger(uint64_t session_id, const v1::Snapshots& spec,
                 std::function<StatusOr<std::string>()> save)
    : session_id_(session_id),
      interval_ns_(spec.min_interval_ns() != 0 ? spec.min_interval_ns() : kDefaultIntervalNs),
      save_(std::move(save)) {}

bool Trigger::Fire() {
  uint64_t idle = 0;
  return fired_ns_.compare_exchange_strong(idle, NowNs());
}

uint64_t Trigger::due_ns() const {
  const uint64_t fired_ns = fired_ns_;
  return fired_ns == 0 ? kNever : fired_ns + kSnapshotDelayNs;
}

void Trigger::Save(const std::function<void()>& drain) {
  const uint64_t fired_ns = fired_ns_.exchange(0);
  if (saving_ || (last_saved_ns_ != 0 && fired_ns - last_saved_ns_ < interval_ns_)) {
    if (std::exchange(logged_ignoring_, true)) return;
    return Log(LogLevel::kInfo, "session {}: ignoring triggers that come so soon after a snapshot",
               session_id_);
  }
  logged_ignoring_ = false;
  last_saved_ns_ = fired_ns;
  drain();
  AwaitSave();
  saving_ = true;
  // The disk may be the very thing that is slow, and draining must go on meanwhile.
  auto thread = StartThread("save", [this] {
    Report(save_());
    saving_ = false;
  });
  if (thread.ok()) {
    thread_ = *std::move(thread);
  } else {
    Report(thread.status());
    saving_ = false;
  }
}

void Trigger::AwaitSave() {
  if (thread_.joinable()) thread_.join();
}

void Trigger::Report(const StatusOr<std::string>& name) const {
  if (name.ok()) return Log(LogLevel::kInfo, "session {}: a trigger saved {}", session_id_, *name);
  Log(LogLevel::kWarning, "session {}: a trigger fired, but {}", session_id_,
      MessageOf(name.status()));
}

}  // namespace tracerd::inline session
