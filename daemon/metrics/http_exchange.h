// One GET request and its answer. libmicrohttpd speaks the HTTP, and through GnuTLS the TLS.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/status.h"
#include "lib/base/tls_context.h"

namespace tracerd::inline metrics {

struct HttpRequest {
  // The socket, to ask the kernel about its peer.
  int connection = -1;
  std::string path;
  std::map<std::string, std::string> query;
  // The headers of these names.
  std::optional<std::string> host;
  std::string authorization;
  // Those of a verified client certificate: its alternative names, or else its common name.
  std::vector<std::string> certificate_names;

  // False if the client goes, or the server stops, before the deadline.
  bool WaitUntil(uint64_t deadline_ns) const;
};

struct HttpResponse {
  std::string content_type;
  std::string body;
};

// An error becomes the matching HTTP status.
using HttpHandler = std::function<StatusOr<HttpResponse>(const HttpRequest&)>;

// Serves `connection` on this thread, and leaves it to the caller to close. With a certificate in
// `tls` it serves TLS; with an authority too, it requires a certificate of the client. The files
// are read now, so they can be replaced at any time. An error is why it could not begin.
Status ServeHttpExchange(int connection, const TlsPaths& tls, const HttpHandler& handler);

}  // namespace tracerd::inline metrics
