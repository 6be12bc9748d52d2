// What the daemon publishes: its own health, the BPF inventory, and the published sessions.
// Thread-safe.
#pragma once

#include <functional>

#include "daemon/metrics/series.h"
#include "daemon/session/session_manager.h"

namespace tracerd::inline metrics {

class Metrics {
 public:
  struct Limits {
    size_t series_per_session;
    size_t series;
  };
  Metrics(SessionManager& sessions, Quotas& quotas, Limits limits);
  ~Metrics();

  // Starts to fold the sessions that are newly published, and drops those that have gone.
  void Refresh();
  // In Prometheus's text format.
  std::string Text(Audience audience);

  // The next `duration_ns` of a session that publishes its profile, as pprof. An empty `name` will
  // do if there is one such session. `wait_until` gives false if the asker has gone meanwhile.
  StatusOr<std::string> Pprof(const std::string& name, uint64_t duration_ns,
                              const std::function<bool(uint64_t)>& wait_until);

 private:
  struct Published;

  void AddHealth(Scrape& scrape) const;

  SessionManager& sessions_;
  Quotas& quotas_;
  const Limits limits_;
  absl::Mutex mutex_;
  std::map<uint64_t, std::unique_ptr<Published>> published_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tracerd::inline metrics
