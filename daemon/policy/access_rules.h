// Who has which scope. Thread-safe, so that a reload applies from the next call on.
#pragma once

#include <absl/synchronization/mutex.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/policy/caller.h"

namespace tracerd::inline policy {

// A user, "@GROUP" or "*".
struct LocalRule {
  std::string who;
  Scope scope;
};

struct RemoteRule {
  // A name in a client's certificate; it may be a glob.
  std::string identity;
  Scope scope;
  // The local user whose rights it has.
  std::string user;
};

// The other end of a connection, as far as it is known without asking the name service.
struct Peer {
  // Its scope rests on the ids that names had when last looked up. That is good enough to charge a
  // quota, and never to grant access.
  Caller presumed;
  // For a remote peer, the user in its rule, or empty if no rule fits.
  std::optional<std::string> remote_user;
};

class AccessRules {
 public:
  // It looks nothing up: ids are learnt as callers are identified.
  void Set(std::vector<LocalRule> local, std::vector<RemoteRule> remote);

  // From the credentials that the peer of a Unix socket had when it connected.
  StatusOr<Peer> LocalPeer(int socket) const;
  // From the names in a verified certificate. The first rule that fits any of them applies.
  Peer RemotePeer(const std::vector<std::string>& names, const std::string& origin) const;

  // Asks the name service each time, so that a group made after the daemon started counts.
  StatusOr<Caller> Identify(const Peer& peer);

  // For HTTP, which grants at most scope metrics: whether a rule gives that or scope host. One for
  // scope own, which includes no metrics, does not stand in its way. It asks the name service.
  bool UserMayReadMetrics(uid_t uid);
  // By its remote identity, or if it has none, by a rule of scope metrics for one of its names.
  bool CertificateMayReadMetrics(const std::vector<std::string>& names) const;

 private:
  std::vector<LocalRule> LocalRules() const;
  bool IsFirstTry(const std::string& user);
  // `who` is a user or "@GROUP".
  std::optional<id_t> LookUpAndRemember(const std::string& who);
  std::optional<id_t> Remembered(const std::string& who) const;

  mutable absl::Mutex mutex_;
  std::vector<LocalRule> local_ ABSL_GUARDED_BY(mutex_);
  std::vector<RemoteRule> remote_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, id_t> ids_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> tried_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tracerd::inline policy
