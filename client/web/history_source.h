// A history on disk. Each daemon adds up its own, so only sums cross the network.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/web/hosts.h"
#include "client/web/source.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline web {

struct TimelineAnswers {
  // By host.
  std::map<size_t, v1::TimelineResponse> responses;
  std::vector<std::string> notes;
};
// `call` is one of Timeline, whose `take` is not used.
StatusOr<TimelineAnswers> AskForTimelines(const Hosts& hosts, HostsCall call,
                                          const IsAbandoned& is_abandoned);

// An empty `session` is the host's history. Keeps a reference to `hosts`.
std::shared_ptr<PageSource> MakeHistorySource(const Hosts& hosts, std::string session);

}  // namespace tracerd::inline web
