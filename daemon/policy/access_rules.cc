#include "daemon/policy/access_rules.h"

#include <sys/socket.h>

#include "daemon/policy/directory.h"
#include "lib/base/text.h"

namespace tracerd::inline policy {
namespace {

bool IsGroup(const std::string& who) { return who.starts_with('@'); }

bool IsInGroup(const Caller& caller, std::optional<gid_t> gid) {
  return gid && (*gid == caller.gid || std::ranges::count(caller.groups, *gid) != 0);
}

bool IncludesMetrics(Scope scope) { return scope == Scope::kMetrics || scope == Scope::kHost; }

// The widest scope of the rules that name the caller, and otherwise that of "*".
Scope ScopeBy(const std::vector<LocalRule>& rules,
              const std::function<bool(const std::string& who)>& names_caller) {
  Scope named = Scope::kNone;
  Scope for_anyone = Scope::kNone;
  for (const LocalRule& rule : rules) {
    if (rule.who == "*") {
      for_anyone = std::max(for_anyone, rule.scope);
    } else if (rule.scope > named && names_caller(rule.who)) {
      named = rule.scope;
    }
  }
  return named != Scope::kNone ? named : for_anyone;
}

StatusOr<Caller> ReadCredentials(int socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      peer.uid == static_cast<uid_t>(-1)) {
    return Denied("the daemon cannot tell who you are from this socket");
  }
  Caller caller{.uid = peer.uid,
                .gid = peer.gid,
                .pid = peer.pid,
                .name = fmt::format("uid {}", peer.uid),
                .origin = fmt::format("pid:{}", peer.pid)};
  size = 0;
  while (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, caller.groups.data(), &size) != 0) {
    if (errno != ERANGE) return ErrnoError(errno, "cannot read your groups");
    caller.groups.resize(size / sizeof(gid_t));
  }
  return caller;
}

}  // namespace

void AccessRules::Set(std::vector<LocalRule> local, std::vector<RemoteRule> remote) {
  const absl::MutexLock lock(&mutex_);
  local_ = std::move(local);
  remote_ = std::move(remote);
  tried_.clear();
}

StatusOr<Peer> AccessRules::LocalPeer(int socket) const {
  ASSIGN_OR_RETURN(Caller caller, ReadCredentials(socket));
  caller.scope = ScopeBy(LocalRules(), [&](const std::string& who) {
    return IsGroup(who) ? IsInGroup(caller, Remembered(who)) : Remembered(who) == caller.uid;
  });
  return Peer{std::move(caller)};
}

Peer AccessRules::RemotePeer(const std::vector<std::string>& names,
                             const std::string& origin) const {
  Peer peer{{.name = Printable(fmt::format("{}", fmt::join(names, ","))), .origin = origin}, ""};
  const std::vector<RemoteRule> rules = [this] {
    const absl::MutexLock lock(&mutex_);
    return remote_;
  }();
  for (const RemoteRule& rule : rules) {
    for (const std::string& name : names) {
      if (!GlobMatches(rule.identity, name)) continue;
      peer.presumed.uid = Remembered(rule.user).value_or(peer.presumed.uid);
      peer.presumed.scope = rule.scope;
      peer.presumed.name = Printable(name);
      peer.remote_user = rule.user;
      return peer;
    }
  }
  return peer;
}

StatusOr<Caller> AccessRules::Identify(const Peer& peer) {
  Caller caller = peer.presumed;
  if (!peer.remote_user) {
    caller.name = LookUpUserName(caller.uid);
    caller.scope = ScopeBy(LocalRules(), [&](const std::string& who) {
      if (IsGroup(who)) return IsInGroup(caller, LookUpAndRemember(who));
      if (who != caller.name) {
        // So that their first connection is charged to their own scope, however busy the others
        // are. Once only, and never for root, since the name service may not answer.
        if (caller.uid != 0 && !Remembered(who) && IsFirstTry(who)) LookUpAndRemember(who);
        return who == std::to_string(caller.uid);
      }
      const absl::MutexLock lock(&mutex_);
      ids_[who] = caller.uid;
      return true;
    });
  } else if (!peer.remote_user->empty()) {
    ASSIGN_OR_RETURN(Caller user, LookUpUser(*peer.remote_user));
    caller.uid = user.uid;
    caller.gid = user.gid;
    caller.groups = std::move(user.groups);
    const absl::MutexLock lock(&mutex_);
    ids_[*peer.remote_user] = caller.uid;
  }
  return caller;
}

bool AccessRules::UserMayReadMetrics(uid_t uid) {
  const std::string number = std::to_string(uid);
  const Caller user = LookUpUser(number).value_or(Caller{.name = number});
  // A TCP socket records no groups, and a uid that the name service lacks is in none.
  const bool has_groups = user.name != number;
  return std::ranges::any_of(LocalRules(), [&](const LocalRule& rule) {
    if (!IncludesMetrics(rule.scope)) return false;
    if (IsGroup(rule.who)) return has_groups && IsInGroup(user, LookUpAndRemember(rule.who));
    return rule.who == "*" || rule.who == user.name || rule.who == number;
  });
}

bool AccessRules::CertificateMayReadMetrics(const std::vector<std::string>& names) const {
  const Scope scope = RemotePeer(names, "").presumed.scope;
  if (scope != Scope::kNone) return IncludesMetrics(scope);
  return std::ranges::any_of(LocalRules(), [&](const LocalRule& rule) {
    return rule.scope == Scope::kMetrics && std::ranges::count(names, rule.who) != 0;
  });
}

std::vector<LocalRule> AccessRules::LocalRules() const {
  const absl::MutexLock lock(&mutex_);
  return local_;
}

bool AccessRules::IsFirstTry(const std::string& user) {
  const absl::MutexLock lock(&mutex_);
  return tried_.insert(user).second;
}

std::optional<id_t> AccessRules::LookUpAndRemember(const std::string& who) {
  std::optional<id_t> id;
  if (IsGroup(who)) {
    id = LookUpGid(who.substr(1));
  } else if (const StatusOr<Caller> user = LookUpUser(who); user.ok()) {
    id = user->uid;
  }
  const absl::MutexLock lock(&mutex_);
  // A failure may be the name service's, and pass.
  if (id) ids_[who] = *id;
  return id;
}

std::optional<id_t> AccessRules::Remembered(const std::string& who) const {
  // Root must get in on its own quota from the start, however busy the others are.
  if (who == "root") return 0;
  if (const auto id = ParseInteger<id_t>(who.substr(IsGroup(who) ? 1 : 0))) return id;
  const absl::MutexLock lock(&mutex_);
  const auto known = ids_.find(who);
  return known == ids_.end() ? std::nullopt : std::optional(known->second);
}

}  // namespace tracerd::inline policy
