// One unary call on every host at once, for the verbs that only ask or tell.
#pragma once

#include <functional>

#include "client/connection/connection.h"

namespace tracerd::inline connection {

// Runs `work` for each index side by side.
std::vector<Status> OnEachHost(size_t hosts, const std::function<Status(size_t)>& work);

// Prints the errors of the hosts that failed, and returns the exit status. With one host, or if all
// failed, it returns an error instead.
StatusOr<int> JudgeHosts(const std::vector<std::unique_ptr<Connection>>& connections,
                         const std::vector<Status>& outcomes);

// `use(host, response)` sees each answer, in the order of the hosts; `host` is empty if there is
// only one.
template <typename Response, typename Use>
StatusOr<int> AskEachHost(const Arguments& arguments, std::string_view method,
                          const google::protobuf::Message& request, Use&& use) {
  ASSIGN_OR_RETURN(const auto connections, ConnectAll(arguments));
  std::vector<Response> responses(connections.size());
  const std::vector<Status> outcomes = OnEachHost(connections.size(), [&](size_t i) {
    return connections[i]->Call(method, request, responses[i]);
  });
  for (size_t i = 0; i < connections.size(); ++i) {
    if (outcomes[i].ok())
      use(connections.size() > 1 ? connections[i]->host() : std::string(), responses[i]);
  }
  return JudgeHosts(connections, outcomes);
}

}  // namespace tracerd::inline connection
