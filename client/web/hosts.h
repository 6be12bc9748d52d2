// The daemons that the page asks, all at once. Thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/connection/connection.h"
#include "client/web/source.h"

namespace tracerd::inline web {

struct HostsCall {
  std::string_view method;
  const google::protobuf::Message& request;
  // Empty: every host.
  std::string only_host;
  // Gets each serialised answer, with its host's index. Calls of it never overlap.
  std::function<Status(size_t, std::string_view)> take;
  // NotFound is no failure, but an answer with nothing in it.
  bool may_find_nothing = false;
};

class Hosts {
 public:
  // Keeps a reference to `arguments`. Fails if there is no local daemon to ask.
  static StatusOr<std::unique_ptr<Hosts>> Connect(const Arguments& arguments);

  size_t size() const { return remote_.empty() ? 1 : remote_.size(); }
  // Empty unless there are several.
  std::string NameOf(size_t host) const { return size() > 1 ? remote_[host]->host() : ""; }
  bool Matches(size_t host, std::string_view only_host) const {
    return only_host.empty() || NameOf(host) == only_host;
  }

  // Gives a note for each host that failed, or an error if all did.
  StatusOr<std::vector<std::string>> Call(const HostsCall& call,
                                          const IsAbandoned& is_abandoned) const;

 private:
  Hosts(const Arguments& arguments, uint64_t patience_ns)
      : arguments_(arguments), patience_ns_(patience_ns) {}

  StatusOr<std::unique_ptr<Connection>> ConnectLocal() const;

  const Arguments& arguments_;
  const uint64_t patience_ns_;
  // The local daemon is connected to for each call, so it can restart, and idles in between.
  std::vector<std::unique_ptr<Connection>> remote_;
};

}  // namespace tracerd::inline web
