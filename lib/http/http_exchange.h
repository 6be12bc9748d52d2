// One GET request and its answer. libmicrohttpd speaks the HTTP, and through GnuTLS the TLS.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "lib/base/tls_context.h"

namespace tracerd::inline http {

// For the whole request, and again for the whole response, so that a trickle holds no slot.
inline constexpr uint64_t kHttpPatienceNs = 10 * kSecond;

struct HttpRequest {
  // The socket, to ask the kernel about its peer.
  int connection = -1;
  std::string path;
  std::map<std::string, std::string> query;
  // The headers of these names.
  std::optional<std::string> host;
  std::optional<std::string> origin;
  std::string authorization;
  // Those of a verified client certificate: its alternative names, or else its common name.
  std::vector<std::string> certificate_names;

  // False if the client goes, or the server stops, before the deadline.
  bool WaitUntil(uint64_t deadline_ns) const;
};

struct HttpResponse {
  std::string content_type;
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers = {};
  // How long the client may take to read it.
  uint64_t patience_ns = kHttpPatienceNs;
};

// An error becomes the matching HTTP status.
using HttpHandler = std::function<StatusOr<HttpResponse>(const HttpRequest&)>;

// Serves `connection` on this thread, and leaves it to the caller to close. With a certificate in
// `tls` it serves TLS; with an authority too, it requires a certificate of the client. The files
// are read now, so they can be replaced at any time. An error is why it could not begin.
Status ServeHttpExchange(int connection, const TlsPaths& tls, const HttpHandler& handler);

}  // namespace tracerd::inline http
