// Users and groups, from the host's name service. It may be remote, and then any of these can take
// minutes: call them on no thread that others wait for.
#pragma once

#include <optional>
#include <string>

#include "daemon/policy/caller.h"

namespace tracerd::inline policy {

// These take a name or a number.
std::optional<gid_t> LookUpGid(const std::string& group);
// A user's ids and groups, with no scope yet.
StatusOr<Caller> LookUpUser(const std::string& user);

// The number, if it has no name.
std::string LookUpUserName(uid_t uid);
// Empty if there is no such user.
std::string LookUpHome(uid_t uid);

}  // namespace tracerd::inline policy
