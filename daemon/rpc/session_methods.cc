// The RPCs that start, follow and control sessions.
#include "daemon/policy/kernel_addresses.h"
#include "daemon/rpc/call.h"
#include "lib/spec/session_spec.h"

namespace tracerd::inline rpc {
namespace {

Status Forward(Subscription& subscription, Call& call) {
  call.OnCancel([&subscription] { subscription.Cancel(); });
  // Scope metrics alone reads sessions that ran with more rights than its own.
  KernelAddressFilter filter;
  const auto write = [&](const SharedMessage& bytes) {
    if (call.caller().scope != Scope::kMetrics) return call.Write(bytes);
    v1::StreamMessage shown;
    if (!shown.ParseFromString(*bytes)) return false;
    filter.Apply(shown);
    return call.Write(shown);
  };
  StatusOr<SharedMessage> message;
  do {
    message = subscription.Next();
  } while (message.ok() && *message != nullptr && write(*message));
  call.OnCancel(nullptr);
  return message.status();
}

// An error is a refusal, before which nothing has been sent.
Status StartAndForward(const v1::SessionSpec& spec, Call& call, Services& services) {
  ASSIGN_OR_RETURN(const auto started, services.sessions.Start(call.caller(), spec));
  const Status status = Forward(*started.subscription, call);
  if (!started.session->detached()) started.session->Stop("stopped");
  return status;
}

Status Run(Call& call, Services& services) {
  v1::RunRequest request;
  RETURN_IF_ERROR(call.Read(request));
  if (!request.GetReflection()->GetUnknownFields(request).empty()) {
    return CheckNoUnknownFields(request);
  }
  const bool was_releasing = !services.sessions.Releasing(call.caller()).empty();
  const Status status = StartAndForward(request.spec(), call, services);
  if (!was_releasing || !absl::IsResourceExhausted(status)) return status;
  // The quota may be held only by the caller's last session, which is still being released. Wait
  // for that, and retry.
  services.sessions.AwaitRelease(services.sessions.Releasing(call.caller()));
  return StartAndForward(request.spec(), call, services);
}

Status Watch(Call& call, Services& services) {
  v1::WatchRequest request;
  RETURN_IF_ERROR(call.Read(request));
  SubscribeOptions options{.from_now = request.from_now(), .until_now = request.until_now()};
  if (request.has_after()) options.after = request.after();
  // Held to the end: a subscriber that stalls keeps the history, and so its quota too.
  ASSIGN_OR_RETURN(const auto session, services.sessions.Find(call.caller(), request.session()));
  if (options.until_now && call.caller().scope >= Scope::kOwn) {
    session->Control(v1::ControlRequest::SNAPSHOT).IgnoreError();
  }
  return session->Watch(options, [&call](Subscription& stream) { return Forward(stream, call); });
}

StatusOr<v1::ControlResponse> Stop(Session& session, v1::ControlRequest::Disposal disposal,
                                   const Caller& caller, Services& services) {
  v1::ControlResponse response;
  if (session.detached()) {
    const v1::Summary summary = session.EndMeasuring();
    response.set_end_reason(summary.reason());
    response.set_end_detail(summary.detail());
    if (disposal == v1::ControlRequest::KEEP) return response;
    const bool owner_has_it = disposal == v1::ControlRequest::WRITTEN &&
                              services.recordings.SameFolder(caller, session.owner());
    if (!owner_has_it && disposal != v1::ControlRequest::DISCARD) {
      const StatusOr<std::string> saved = session.SaveResult();
      if (!saved.ok()) {
        return Exhausted(
            "the session has ended, and stays, since its result could not be saved: {}. Then stop "
            "it again; or stop it with -o FILE.tracer to take the result, or --discard to drop it",
            MessageOf(saved.status()));
      }
      response.set_recording(*saved);
    }
  }
  services.sessions.StopAndWait(session, "stopped");
  return response;
}

StatusOr<v1::ControlResponse> Control(const v1::ControlRequest& request, const Caller& caller,
                                      Services& services) {
  ASSIGN_OR_RETURN(const auto session, services.sessions.Find(caller, request.session()));
  v1::ControlResponse response;
  switch (request.action()) {
    case v1::ControlRequest::STOP:
      return Stop(*session, request.disposal(), caller, services);
    case v1::ControlRequest::PAUSE:
    case v1::ControlRequest::RESUME:
    case v1::ControlRequest::CLEAR:
      RETURN_IF_ERROR(session->Control(request.action()));
      return response;
    case v1::ControlRequest::SNAPSHOT: {
      ASSIGN_OR_RETURN(*response.mutable_recording(), session->Snapshot(caller));
      return response;
    }
    default:
      return Invalid("the action must be STOP, PAUSE, RESUME, CLEAR or SNAPSHOT");
  }
}

StatusOr<v1::ListSessionsResponse> ListSessions(const v1::ListSessionsRequest& /*request*/,
                                                const Caller& caller, Services& services) {
  // So that a few huge specs cannot push everyone's listing over gRPC's size limit.
  constexpr size_t kMaxListedSpecBytes = 8192;
  v1::ListSessionsResponse response;
  for (const auto& session : services.sessions.List(caller)) {
    v1::SessionInfo& info = *response.add_sessions() = session->Describe();
    if (info.spec().ByteSizeLong() <= kMaxListedSpecBytes) continue;
    info.clear_spec();
    info.mutable_spec()->set_name(session->spec().name());
  }
  if (caller.scope == Scope::kMetrics) HideKernelAddressesInText(response);
  return response;
}

// Run checks the scope itself, so that the refusal is audited with its spec.
const Registered<Method> kRun({TracerPath("Run"), Scope::kNone, Run});
const Registered<Method> kWatch({TracerPath("Watch"), Scope::kMetrics, Watch});
const Registered<Method> kControl(UnaryMethod("Control", Scope::kOwn, Control));
const Registered<Method> kListSessions(UnaryMethod("ListSessions", Scope::kMetrics, ListSessions));

}  // namespace
}  // namespace tracerd::inline rpc
