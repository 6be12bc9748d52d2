// Keeps the sessions that the config lists running.
#pragma once

#include <map>

#include "daemon/history/histories.h"
#include "daemon/session/session_manager.h"
#include "tracerd/config.pb.h"

namespace tracerd::inline service {

class StandingSessions {
 public:
  StandingSessions(SessionManager& sessions, Histories& histories)
      : sessions_(sessions), histories_(histories) {}

  // A session whose spec has not changed goes on undisturbed. Returns once each new one is armed
  // or refused. A refusal is logged, and the others still run.
  void Apply(const config::Config& config);

  // Early in boot a module, a file or a cgroup may not be there yet, so refusals are retried.
  uint64_t retry_ns() const { return retry_ns_; }
  void Retry();

 private:
  Status Start(const v1::SessionSpec& spec);
  Status StartAndRecord(const v1::SessionSpec& spec);

  SessionManager& sessions_;
  Histories& histories_;
  std::vector<v1::SessionSpec> refused_;
  uint64_t retry_ns_ = kNever;
  uint64_t retry_delay_ns_ = 0;
};

}  // namespace tracerd::inline service
