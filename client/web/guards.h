// Who may use the page. Every local user can connect to loopback, and so can any site that is open
// in a browser here, but only the user who was given the token gets an answer.
#pragma once

#include <string>
#include <string_view>

#include "lib/http/http_exchange.h"

namespace tracerd::inline web {

StatusOr<std::string> MakeToken();

// The token is in each request, and in no cookie: a browser would also send that to the servers
// of other users, on other ports.
Status CheckRequest(const HttpRequest& request, std::string_view token);

}  // namespace tracerd::inline web
