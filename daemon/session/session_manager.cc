#include "daemon/session/session_manager.h"

#include <malloc.h>

#include "daemon/host/journal.h"
#include "daemon/host/kernel_turns.h"
#include "daemon/host/thread.h"
#include "daemon/policy/scope_check.h"
#include "lib/spec/session_spec.h"

namespace tracerd::inline session {
namespace {

void Audit(const Caller& caller, const v1::SessionSpec& spec, const std::string& outcome,
           const std::string& detail) {
  LogAudit({{"user", caller.name},
            {"uid", std::to_string(caller.uid)},
            {"scope", std::string(ScopeName(caller.scope))},
            {"from", caller.origin},
            {outcome, detail},
            {"spec", spec.ShortDebugString()}});
}

void AuditRefusal(const Caller& caller, const v1::SessionSpec& spec, const Status& status) {
  Audit(caller, spec, "refused", MessageOf(status));
}

// Scope host shares one set of names, as it shares its sessions. Each other user has their own, so
// that nobody can take a name that another needs, or learn of one.
bool SameOwner(const Caller& a, const Caller& b) {
  return a.scope == b.scope && (a.has_host_scope() || a.uid == b.uid);
}

bool MayWatch(const Caller& caller, const Session& session) {
  if (caller.scope == Scope::kMetrics) return session.spec().publish();
  return caller.has_host_scope() || SameOwner(caller, session.owner());
}

void AddLosses(const Session& session, LossByStage& totals) {
  const HistoryTotals history = session.history().totals();
  totals[std::string(kSubscriberStage)].count += history.missed;
  for (const auto& [stage, loss] : history.losses) {
    totals[stage].count += loss.count;
    totals[stage].unknown_sizes += loss.unknown_sizes;
  }
}

}  // namespace

StatusOr<SessionManager::Started> SessionManager::Start(const Caller& caller,
                                                        const v1::SessionSpec& spec,
                                                        bool standing) {
  auto started = TryStart(caller, spec, standing);
  if (!started.ok()) AuditRefusal(caller, spec, started.status());
  return started;
}

StatusOr<SessionManager::Started> SessionManager::TryStart(const Caller& caller,
                                                           const v1::SessionSpec& spec,
                                                           bool standing) {
  RETURN_IF_ERROR(RequireScope(caller, Scope::kOwn, "starting a session"));
  RETURN_IF_ERROR(CheckNoUnknownFields(spec));
  RETURN_IF_ERROR(CheckSessionSpec(spec));
  if (!standing && (spec.publish() || spec.publish_profile())) {
    return Denied("only a standing session, in the daemon's config, can be published");
  }
  if (!standing && spec.has_history()) {
    return Denied("only a standing session, in the daemon's config, can be kept on disk");
  }
  const absl::MutexLock lock(&mutex_);
  if (shutting_down_) return Failed("the daemon is shutting down");
  for (const auto& [id, other] : sessions_) {
    if (other->detached() && other->spec().name() == spec.name() &&
        SameOwner(caller, other->owner())) {
      return Failed("there is a session named {0} already; `tracerctl session stop {0}` ends it",
                    spec.name());
    }
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<Session> session,
                   Session::Create({++last_id_, caller, spec, standing, quotas_, recordings_}));
  Started started{session, session->history().Subscribe()};
  RETURN_IF_ERROR(StartDetachedThread(
      "session", [this, held = session]() mutable { RunSession(std::move(held)); }));
  sessions_[session->id()] = session;
  ++threads_;
  return started;
}

void SessionManager::RunSession(std::shared_ptr<Session> session) {
  session->Run(
      [&](const Status& status) {
        if (!status.ok()) return AuditRefusal(session->owner(), session->spec(), status);
        Audit(session->owner(), session->spec(), "started", std::to_string(session->id()));
      },
      [&] {
        const absl::MutexLock lock(&mutex_);
        AddLosses(*session, past_losses_);
        sessions_.erase(session->id());
        releasing_[session->id()] = session->owner().uid;
        changed_.SignalAll();
      });
  const uint64_t id = session->id();
  session.reset();
  // glibc would keep what the session freed, and an idle daemon should be small.
  malloc_trim(0);
  const absl::MutexLock lock(&mutex_);
  releasing_.erase(id);
  --threads_;
  changed_.SignalAll();
}

std::vector<std::shared_ptr<Session>> SessionManager::List(const Caller& caller) const {
  std::vector<std::shared_ptr<Session>> visible;
  const absl::MutexLock lock(&mutex_);
  for (const auto& [id, session] : sessions_) {
    if (MayWatch(caller, *session)) visible.push_back(session);
  }
  return visible;
}

StatusOr<std::shared_ptr<Session>> SessionManager::Find(const Caller& caller,
                                                        const std::string& session) const {
  std::vector<std::shared_ptr<Session>> others;
  std::vector<std::string> names;
  for (const std::shared_ptr<Session>& candidate : List(caller)) {
    if (std::to_string(candidate->id()) == session) return candidate;
    if (!candidate->detached()) continue;
    names.push_back(candidate->spec().name());
    if (names.back() != session) continue;
    if (SameOwner(caller, candidate->owner())) return candidate;
    others.push_back(candidate);
  }
  if (others.size() == 1) return others.front();
  if (!others.empty()) return Failed("several users have a session {}; give its id", session);
  // The same words whether it is missing or hidden, so that they tell nothing about other users.
  const std::string_view hidden = caller.has_host_scope() ? ""
                                  : caller.scope == Scope::kMetrics
                                      ? " that is published; scope metrics cannot reach any other"
                                      : " of yours; scope own cannot reach another user's session";
  return NotFound("there is no session {}{}{}", Printable(session.substr(0, 100)), hidden,
                  DidYouMean(session, names));
}

void SessionManager::StopAndWait(Session& session, std::string_view reason) {
  session.Stop(reason);
  const absl::MutexLock lock(&mutex_);
  while (sessions_.contains(session.id())) changed_.Wait(&mutex_);
}

std::vector<uint64_t> SessionManager::Releasing(const Caller& caller) const {
  std::vector<uint64_t> ids;
  const absl::MutexLock lock(&mutex_);
  for (const auto& [id, uid] : releasing_) {
    if (uid == caller.uid) ids.push_back(id);
  }
  return ids;
}

void SessionManager::AwaitRelease(const std::vector<uint64_t>& ids) {
  const absl::Time deadline = absl::Now() + absl::Seconds(10);
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t id : ids) {
    while (releasing_.contains(id)) {
      if (changed_.WaitWithDeadline(&mutex_, deadline)) return;
    }
  }
}

void SessionManager::Shutdown() {
  SlowKernelWork::Hurry();
  const absl::MutexLock lock(&mutex_);
  shutting_down_ = true;
  for (const auto& [id, session] : sessions_) session->Stop("shutdown");
  while (threads_ > 0) changed_.Wait(&mutex_);
}

bool SessionManager::AnyStuck(uint64_t limit_ns) const {
  const absl::MutexLock lock(&mutex_);
  return std::any_of(sessions_.begin(), sessions_.end(), [limit_ns](const auto& entry) {
    const uint64_t since_ns = entry.second->draining_since_ns();
    return entry.second->owner().has_host_scope() && since_ns != 0 && NowNs() - since_ns > limit_ns;
  });
}

LossByStage SessionManager::TotalLoss() const {
  const absl::MutexLock lock(&mutex_);
  LossByStage totals = past_losses_;
  for (const auto& [id, session] : sessions_) AddLosses(*session, totals);
  return totals;
}

}  // namespace tracerd::inline session
