// Who asks over HTTP, and so what they may see.
#pragma once

#include "daemon/metrics/series.h"
#include "daemon/policy/access_rules.h"
#include "lib/http/http_exchange.h"

namespace tracerd::inline metrics {

// The one word in the file. Refuses a file that every user can read.
StatusOr<std::string> ReadToken(const std::string& path);

class HttpAccess {
 public:
  // `token_file` may be empty. It is read for each request, so it can be replaced at any time.
  HttpAccess(AccessRules& rules, std::string token_file, bool has_tls)
      : rules_(rules), token_file_(std::move(token_file)), has_tls_(has_tls) {}

  // An error refuses the request. It may wait for the name service.
  StatusOr<Audience> Admit(const HttpRequest& request) const;

 private:
  Status CheckToken(std::string_view given) const;

  AccessRules& rules_;
  const std::string token_file_;
  const bool has_tls_;
};

}  // namespace tracerd::inline metrics
