// What `tracerctl doctor` says of the fds that a caller's sessions may take.
#pragma once

#include "daemon/policy/quotas.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline rpc {

v1::Finding CheckFdLimit(const Caller& caller, const Quotas& quotas);

}  // namespace tracerd::inline rpc
