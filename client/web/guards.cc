#include "client/web/guards.h"

#include <sys/random.h>

#include <cerrno>

#include "lib/base/text.h"
#include "lib/http/http_library.h"
#include "lib/http/loopback.h"

namespace tracerd::inline web {

StatusOr<std::string> MakeToken() {
  char bytes[16];
  if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes)) {
    return ErrnoError(errno, "cannot make a token");
  }
  return HexBytes({bytes, sizeof(bytes)});
}

Status CheckRequest(const HttpRequest& request, std::string_view token) {
  // A site can point its own name at loopback. Any port will do, since a tunnel may change it.
  if (!request.host || !NamesLoopback(*request.host)) {
    return Denied("this page is served only as localhost, or at a loopback address");
  }
  if (request.origin && *request.origin != "http://" + *request.host) {
    return Denied("this page answers no other site");
  }
  const auto given = request.query.find("token");
  // In constant time, so that the time of a refusal gives nothing away.
  if (given != request.query.end() && given->second.size() == token.size() &&
      Http().gnutls_memcmp(given->second.data(), token.data(), token.size()) == 0) {
    return OkStatus();
  }
  return absl::UnauthenticatedError(
      "the token is missing or wrong; open the whole address that `tracerctl web` printed, which "
      "is new each time that it starts");
}

}  // namespace tracerd::inline web
