#include "daemon/metrics/past_profile.h"

#include <vector>

#include "daemon/history/query.h"
#include "daemon/policy/kernel_addresses.h"
#include "daemon/session/session_manager.h"
#include "lib/analysis/profile_fold.h"
#include "lib/formats/pprof.h"
#include "lib/stream/message_parser.h"
#include "lib/stream/reader.h"

namespace tracerd::inline metrics {
namespace {

// All who ask over HTTP take their turns as one user.
constexpr uid_t kHttpReaders = -1;
// Of its messages, which bounds the memory that their fold takes in the daemon.
constexpr uint64_t kMaxWindowBytes = uint64_t{128} << 20;

}  // namespace

StatusOr<std::string> PastPprof(Histories& histories, v1::HistoryWindow window,
                                const std::function<bool()>& is_cancelled) {
  const Caller daemon = DaemonItself();
  std::vector<Histories::Found> published;
  for (const std::string& name : histories.Names(daemon)) {
    const auto found = histories.Find(daemon, name);
    const bool is_meant = window.session().empty() || window.session() == name;
    if (found.ok() && found->publishes_profile && is_meant) published.push_back(*found);
  }
  if (published.empty()) {
    return NotFound("no such profile is kept on disk; set publish_profile under [history]");
  }
  if (published.size() > 1) {
    return Invalid("several profiles are published; choose one with ?session=NAME");
  }
  const std::shared_ptr<void> turn = histories.AwaitTurn(kHttpReaders, is_cancelled);
  if (!turn) return Failed("the profile was given up");

  v1::ReadHistoryRequest request;
  *request.mutable_window() = std::move(window);
  request.add_sources("samples");
  request.set_summed(true);
  ProfileFold fold(FoldOptions{.by_labels = true});
  StreamReader reader(fold);
  MessageParser parser;
  KernelAddressFilter filter;
  uint64_t taken_bytes = 0;
  const auto take = [&](const std::string& bytes) {
    taken_bytes += bytes.size();
    if (taken_bytes > kMaxWindowBytes) return Exhausted("the window is too long: ask for less");
    v1::StreamMessage* message = parser.Parse(bytes);
    if (message == nullptr) return Corrupt("a message does not parse");
    filter.Apply(*message);
    return reader.Add(0, *message);
  };
  RETURN_IF_ERROR(ReadWindow(
      {*published.front().folder, daemon, ClockNs(CLOCK_REALTIME), is_cancelled}, request, take));
  RETURN_IF_ERROR(reader.Finish());
  return EncodePprof(fold.Profiles());
}

}  // namespace tracerd::inline metrics
