// Who is asking. It comes from the socket's peer credentials or a certificate, never a request.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline policy {

enum class Scope { kNone, kMetrics, kOwn, kHost };

std::string_view ScopeName(Scope scope);

struct Caller {
  uid_t uid = 65534;
  gid_t gid = 65534;
  std::vector<gid_t> groups;
  // The connecting process; 0 for a remote caller or the config.
  pid_t pid = 0;
  Scope scope = Scope::kNone;
  // A user name, or a certificate's identity.
  std::string name;
  // Where the call came from, for the audit log.
  std::string origin;

  bool has_host_scope() const { return scope == Scope::kHost; }
};

// A refusal, with the cure, unless the caller has scope `host`. `what` is such as "a kprobe".
Status RequireHostScope(const Caller& caller, std::string_view what);

}  // namespace tracerd::inline policy
