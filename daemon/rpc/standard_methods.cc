// gRPC's standard health and reflection services. The library's own need its synchronous server,
// whose threads poll while idle.
#include <google/protobuf/descriptor.pb.h>

#include <set>

#include "daemon/rpc/call.h"
#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1/reflection.pb.h"

namespace tracerd::inline rpc {
namespace {

using google::protobuf::FileDescriptor;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
// These also serve v1alpha, whose messages are the same on the wire.
using grpc::reflection::v1::FileDescriptorResponse;
using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;

constexpr char kTracerService[] = "tracerd.v1.Tracer";

Status AnswerHealth(Call& call, bool watch) {
  HealthCheckRequest request;
  RETURN_IF_ERROR(call.Read(request));
  const bool known = request.service().empty() || request.service() == kTracerService;
  if (!known && !watch) return NotFound("there is no such service");
  HealthCheckResponse response;
  response.set_status(known ? HealthCheckResponse::SERVING : HealthCheckResponse::SERVICE_UNKNOWN);
  if (call.Write(response) && watch) call.SleepUntil(kNever);
  return OkStatus();
}

void AddFileWithImports(const FileDescriptor& file, std::set<std::string>& added,
                        FileDescriptorResponse& files) {
  if (!added.insert(file.name()).second) return;
  google::protobuf::FileDescriptorProto proto;
  file.CopyTo(&proto);
  file.CopyJsonNameTo(&proto);
  files.add_file_descriptor_proto(proto.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) {
    AddFileWithImports(*file.dependency(i), added, files);
  }
}

const FileDescriptor* RequestedFile(const ServerReflectionRequest& request) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  if (request.has_file_by_filename()) return pool.FindFileByName(request.file_by_filename());
  if (!request.has_file_containing_symbol()) return nullptr;
  return pool.FindFileContainingSymbol(request.file_containing_symbol());
}

ServerReflectionResponse AnswerReflection(const ServerReflectionRequest& request) {
  ServerReflectionResponse response;
  *response.mutable_original_request() = request;
  if (const FileDescriptor* file = RequestedFile(request)) {
    std::set<std::string> added;
    AddFileWithImports(*file, added, *response.mutable_file_descriptor_response());
  } else if (request.has_list_services()) {
    response.mutable_list_services_response()->add_service()->set_name(kTracerService);
  } else {
    auto& error = *response.mutable_error_response();
    error.set_error_code(static_cast<int>(absl::StatusCode::kNotFound));
    error.set_error_message("there is no such file, symbol or extension");
  }
  return response;
}

Status Reflect(Call& call, Services& /*services*/) {
  ServerReflectionRequest request;
  while (call.Read(request).ok() && call.Write(AnswerReflection(request))) {
  }
  return OkStatus();
}

const Registered<Method> kCheck({"/grpc.health.v1.Health/Check", Scope::kNone,
                                 [](Call& call, Services&) { return AnswerHealth(call, false); }});
const Registered<Method> kWatchHealth({"/grpc.health.v1.Health/Watch", Scope::kMetrics,
                                       [](Call& call, Services&) {
                                         return AnswerHealth(call, true);
                                       }});
const Registered<Method> kReflect({"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                                   Scope::kMetrics, Reflect});
const Registered<Method> kReflectAlpha(
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", Scope::kMetrics, Reflect});

}  // namespace
}  // namespace tracerd::inline rpc
