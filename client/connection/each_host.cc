#include "client/connection/each_host.h"

#include <thread>

#include "client/cli/exit_status.h"
#include "client/cli/terminal.h"

namespace tracerd::inline connection {

std::vector<Status> OnEachHost(size_t hosts, const std::function<Status(size_t)>& work) {
  std::vector<Status> outcomes(hosts);
  std::vector<std::jthread> threads;
  for (size_t i = 0; i < hosts; ++i) threads.emplace_back([&, i] { outcomes[i] = work(i); });
  threads.clear();
  return outcomes;
}

StatusOr<int> JudgeHosts(const std::vector<std::unique_ptr<Connection>>& connections,
                         const std::vector<Status>& outcomes) {
  size_t failures = 0;
  for (size_t i = 0; i < connections.size(); ++i) {
    if (outcomes[i].ok()) continue;
    const std::string& host = connections[i]->host();
    const Status failure = host.empty() ? outcomes[i] : WithContext(outcomes[i], host);
    if (connections.size() == 1) return failure;
    PrintNote(MessageOf(failure));
    ++failures;
  }
  if (failures == connections.size()) return Failed("all {} hosts failed", failures);
  return failures == 0 ? 0 : kSomeHostsFailed;
}

}  // namespace tracerd::inline connection
