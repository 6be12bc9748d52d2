// How long to wait for a remote host's answer: --timeout.
#pragma once

#include "client/cli/arguments.h"
#include "lib/base/clock.h"

namespace tracerd::inline connection {

inline StatusOr<uint64_t> PatienceNs(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const uint64_t patience_ns, arguments.DurationNs("timeout", 15 * kSecond));
  if (patience_ns == 0 || patience_ns > 86400 * kSecond)
    return Invalid("--timeout must be over 0 and at most a day");
  return patience_ns;
}

}  // namespace tracerd::inline connection
