// All sessions: who may start, see and control which. Thread-safe.
#pragma once

#include <map>
#include <memory>

#include "daemon/session/session.h"
#include "daemon/store/subscription.h"

namespace tracerd::inline session {

// The owner of standing sessions, who sees every session.
inline Caller DaemonItself() {
  return {.uid = 0, .gid = 0, .scope = Scope::kHost, .name = "root", .origin = "config"};
}

class SessionManager {
 public:
  SessionManager(Quotas& quotas, RecordingStore& recordings)
      : quotas_(quotas), recordings_(recordings) {}
  ~SessionManager() { Shutdown(); }

  struct Started {
    std::shared_ptr<Session> session;
    // From the very beginning. Its first message is the header, or the reason for a refusal.
    std::unique_ptr<Subscription> subscription;
  };
  // Writes the audit line, whether the session starts or is refused.
  StatusOr<Started> Start(const Caller& caller, const v1::SessionSpec& spec, bool standing = false);

  // By name or id, among those that the caller may watch.
  StatusOr<std::shared_ptr<Session>> Find(const Caller& caller, const std::string& session) const;
  std::vector<std::shared_ptr<Session>> List(const Caller& caller) const;

  // Returns once the session has its summary, and its name is free.
  void StopAndWait(Session& session, std::string_view reason);
  // A session that has ended holds its quotas until the kernel has let go, which is after its
  // client has the summary. These are the ids of the caller's sessions in that state.
  std::vector<uint64_t> Releasing(const Caller& caller) const;
  // Gives up after a few seconds.
  void AwaitRelease(const std::vector<uint64_t>& ids);
  // Stops every session, refuses new ones, and waits until all kernel state is released.
  void Shutdown();

  // Whether a session of scope host has been inside one drain for over `limit_ns`. A plain user's
  // does not count: they could stall it on a file of theirs, and so have the daemon restarted.
  bool AnyStuck(uint64_t limit_ns) const;
  // Since the daemon started, by stage.
  LossByStage TotalLoss() const;

 private:
  StatusOr<Started> TryStart(const Caller& caller, const v1::SessionSpec& spec, bool standing);
  void RunSession(std::shared_ptr<Session> session);

  Quotas& quotas_;
  RecordingStore& recordings_;
  mutable absl::Mutex mutex_;
  absl::CondVar changed_;
  std::map<uint64_t, std::shared_ptr<Session>> sessions_ ABSL_GUARDED_BY(mutex_);
  std::map<uint64_t, uid_t> releasing_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t threads_ ABSL_GUARDED_BY(mutex_) = 0;
  bool shutting_down_ ABSL_GUARDED_BY(mutex_) = false;
  LossByStage past_losses_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tracerd::inline session
