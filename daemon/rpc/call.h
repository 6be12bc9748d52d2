// An RPC as its handler sees it. Each call has a thread, so a handler may simply wait.
#pragma once

#include <functional>

#include "daemon/history/histories.h"
#include "daemon/metrics/metrics.h"
#include "daemon/policy/access_rules.h"
#include "daemon/session/session_manager.h"
#include "lib/base/registry.h"

namespace tracerd::inline rpc {

struct Services {
  AccessRules& access;
  Quotas& quotas;
  SessionManager& sessions;
  RecordingStore& recordings;
  Metrics& metrics;
  Histories& histories;
};

class Call {
 public:
  virtual ~Call() = default;

  virtual const Caller& caller() const = 0;
  virtual Status Read(google::protobuf::Message& request) = 0;
  // Blocks while the client is slow. Returns false once the client has gone.
  virtual bool Write(SharedMessage message) = 0;
  bool Write(const google::protobuf::Message& message) {
    return Write(std::make_shared<const std::string>(message.SerializeAsString()));
  }

  // Runs `action`, on any thread, when the client disconnects, or at once if it already has. Null
  // removes the action.
  virtual void OnCancel(std::function<void()> action) = 0;
  // Returns false if the client disconnected before the deadline.
  virtual bool SleepUntil(uint64_t deadline_ns) = 0;
};

struct Method {
  // Such as "/tracerd.v1.Tracer/Run".
  std::string path;
  Scope least_scope;
  std::function<Status(Call&, Services&)> handle;
};

inline std::string TracerPath(std::string_view method) {
  return "/tracerd.v1.Tracer/" + std::string(method);
}

// A Tracer RPC with one request and one response.
template <typename Request, typename Response>
Method UnaryMethod(std::string_view name, Scope least_scope,
                   StatusOr<Response> (*answer)(const Request&, const Caller&, Services&)) {
  return {TracerPath(name), least_scope, [answer](Call& call, Services& services) -> Status {
            Request request;
            RETURN_IF_ERROR(call.Read(request));
            ASSIGN_OR_RETURN(const Response response, answer(request, call.caller(), services));
            call.Write(response);
            return OkStatus();
          }};
}

}  // namespace tracerd::inline rpc
