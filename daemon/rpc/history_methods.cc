// The RPCs that read a history on disk.
#include <functional>
#include <memory>
#include <string>

#include "daemon/history/histories.h"
#include "daemon/history/query.h"
#include "daemon/rpc/call.h"
#include "daemon/rpc/send_queue.h"

namespace tracerd::inline rpc {
namespace {

Status InTurn(Call& call, Services& services, const v1::HistoryWindow& window,
              const std::function<Status(const Query&)>& read) {
  ASSIGN_OR_RETURN(const auto found, services.histories.Find(call.caller(), window.session()));
  const auto is_cancelled = [&call] { return !call.SleepUntil(0); };
  const std::shared_ptr<void> turn = services.histories.AwaitTurn(call.caller().uid, is_cancelled);
  if (!turn) return absl::CancelledError();
  return read({*found.folder, call.caller(), ClockNs(CLOCK_REALTIME), is_cancelled});
}

Status ReadHistory(Call& call, Services& services) {
  v1::ReadHistoryRequest request;
  RETURN_IF_ERROR(call.Read(request));
  return InTurn(call, services, request.window(), [&](const Query& query) {
    SendQueue queue(call);
    return ReadWindow(query, request, [&queue](std::string message) {
      const bool sent = queue.Add(std::make_shared<const std::string>(std::move(message)));
      return sent ? OkStatus() : absl::CancelledError();
    });
  });
}

Status Timeline(Call& call, Services& services) {
  v1::TimelineRequest request;
  RETURN_IF_ERROR(call.Read(request));
  return InTurn(call, services, request.window(), [&](const Query& query) -> Status {
    ASSIGN_OR_RETURN(v1::TimelineResponse response, ReadTimeline(query, request));
    for (const std::string& name : services.histories.Names(call.caller())) {
      response.add_sessions(name);
    }
    call.Write(response);
    return OkStatus();
  });
}

const Registered<Method> kReadHistory({TracerPath("ReadHistory"), Scope::kOwn, ReadHistory});
const Registered<Method> kTimeline({TracerPath("Timeline"), Scope::kOwn, Timeline});

}  // namespace
}  // namespace tracerd::inline rpc
