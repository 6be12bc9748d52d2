// gRPC's standard health and reflection services. The library's own need its synchronous server,
// which polls; their few messages are built here by field number.
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/empty.pb.h>

#include "daemon/rpc/call.h"

namespace tracerd::inline rpc {
namespace {

using google::protobuf::FileDescriptor;
using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;
// A message with no fields of its own keeps every field as an unknown one.
using RawMessage = google::protobuf::Empty;

constexpr char kTracerService[] = "tracerd.v1.Tracer";

UnknownFieldSet& FieldsOf(RawMessage& message) {
  return *message.GetReflection()->MutableUnknownFields(&message);
}

std::optional<std::string> TextField(RawMessage& message, int number) {
  for (int i = 0; i < FieldsOf(message).field_count(); ++i) {
    const UnknownField& field = FieldsOf(message).field(i);
    if (field.number() == number && field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
      return field.length_delimited();
    }
  }
  return std::nullopt;
}

Status AnswerHealth(Call& call, bool watch) {
  enum { kServiceField = 1, kStatusField = 1, kServing = 1, kServiceUnknown = 3 };
  RawMessage request;
  RETURN_IF_ERROR(call.Read(request));
  const std::string service = TextField(request, kServiceField).value_or("");
  const bool known = service.empty() || service == kTracerService;
  if (!known && !watch) return NotFound("there is no such service");
  RawMessage response;
  FieldsOf(response).AddVarint(kStatusField, known ? kServing : kServiceUnknown);
  if (call.Write(response) && watch) call.SleepUntil(kNever);
  return OkStatus();
}

void AddFileWithImports(const FileDescriptor& file, std::set<std::string>& added,
                        RawMessage& files) {
  if (!added.insert(file.name()).second) return;
  google::protobuf::FileDescriptorProto proto;
  file.CopyTo(&proto);
  file.CopyJsonNameTo(&proto);
  FieldsOf(files).AddLengthDelimited(1, proto.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) {
    AddFileWithImports(*file.dependency(i), added, files);
  }
}

RawMessage AnswerReflection(RawMessage& request) {
  enum { kFileByName = 3, kFileBySymbol = 4, kListServices = 7 };
  enum { kOriginalRequest = 2, kFiles = 4, kServices = 6, kError = 7 };
  const auto& pool = *v1::RunRequest::descriptor()->file()->pool();
  const FileDescriptor* file = nullptr;
  if (const auto name = TextField(request, kFileByName)) file = pool.FindFileByName(*name);
  if (const auto name = TextField(request, kFileBySymbol))
    file = pool.FindFileContainingSymbol(*name);

  RawMessage body;
  int kind = kError;
  if (file != nullptr) {
    kind = kFiles;
    std::set<std::string> added;
    AddFileWithImports(*file, added, body);
  } else if (TextField(request, kListServices)) {
    kind = kServices;
    RawMessage service;
    FieldsOf(service).AddLengthDelimited(1, kTracerService);
    FieldsOf(body).AddLengthDelimited(1, service.SerializeAsString());
  } else {
    FieldsOf(body).AddVarint(1, static_cast<int>(absl::StatusCode::kNotFound));
    FieldsOf(body).AddLengthDelimited(2, "there is no such file, symbol or extension");
  }
  RawMessage response;
  FieldsOf(response).AddLengthDelimited(kOriginalRequest, request.SerializeAsString());
  FieldsOf(response).AddLengthDelimited(kind, body.SerializeAsString());
  return response;
}

Status Reflect(Call& call, Services& /*services*/) {
  RawMessage request;
  while (call.Read(request).ok() && call.Write(AnswerReflection(request))) {
  }
  return OkStatus();
}

const Registered<Method> kCheck({"/grpc.health.v1.Health/Check", Scope::kNone,
                                 [](Call& call, Services&) { return AnswerHealth(call, false); }});
const Registered<Method> kWatch({"/grpc.health.v1.Health/Watch", Scope::kMetrics,
                                 [](Call& call, Services&) { return AnswerHealth(call, true); }});
const Registered<Method> kReflect({"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                                   Scope::kMetrics, Reflect});
const Registered<Method> kReflectAlpha(
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", Scope::kMetrics, Reflect});

}  // namespace
}  // namespace tracerd::inline rpc
