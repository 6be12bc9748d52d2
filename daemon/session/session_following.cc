// The part of Session that serves a target whose processes come and go. See
// daemon/labels/target_follower.h.
#include <algorithm>

#include "daemon/session/session.h"
#include "lib/base/units.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/schema.h"

namespace tracerd::inline session {
namespace {

constexpr uint64_t kMaxGapNotes = 16;
// A new process may not yet have run its program, or loaded the library that is to be probed.
constexpr uint64_t kStartUpNs = 5 * kSecond;

}  // namespace

Status Session::ArmForFollower() {
  const uint64_t start_ns = NowNs();
  ASSIGN_OR_RETURN(std::optional<Target> target, follower_->Resolve());
  if (!target) return OkStatus();
  const Status armed = Arm(*std::move(target));
  if (follower_->selects_rows()) {
    has_had_target_ = follower_->has_members();
    return armed;
  }
  // A process that has exited or changed hands meanwhile is no reason to give up on the others.
  const bool may_retry = !armed.ok() && follower_->HasChanged();
  follower_->Rest(NowNs() - start_ns);
  return may_retry ? OkStatus() : armed;
}

std::optional<Ending> Session::Follow() {
  if (NowNs() < follower_->next_look_ns()) return std::nullopt;
  const uint64_t unseen_since_ns = std::min(gap_start_ns_, follower_->looked_ns());
  if (sources_ && !follower_->HasNewcomers()) return std::nullopt;
  if (sources_) Disarm();
  gap_start_ns_ = unseen_since_ns;
  if (const Status armed = ArmForFollower(); !armed.ok()) {
    if (NowNs() < unseen_since_ns + kStartUpNs) return std::nullopt;
    return Ending{"error", MessageOf(armed)};
  }
  // While processes match and it is not attached to them, the gap goes on.
  if (sources_ || !follower_->has_members()) gap_start_ns_ = kNever;
  if (!sources_ || ++gaps_ > kMaxGapNotes) return std::nullopt;
  PublishNote(
      "target_gap",
      fmt::format("attached to new processes of {}; up to {} before that was not measured{}",
                  DescribeTarget(spec().target()), FormatDuration(NowNs() - unseen_since_ns),
                  gaps_ == kMaxGapNotes ? " (no more will be listed)" : ""));
  return std::nullopt;
}

}  // namespace tracerd::inline session
