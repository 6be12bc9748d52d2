// The RPCs on the recordings that are saved on the host.
#include "daemon/rpc/call.h"

namespace tracerd::inline rpc {
namespace {

constexpr size_t kRecordingChunkBytes = size_t{256} << 10;

StatusOr<v1::ListRecordingsResponse> ListRecordings(const v1::ListRecordingsRequest& /*request*/,
                                                    const Caller& caller, Services& services) {
  v1::ListRecordingsResponse response;
  for (v1::RecordingInfo& recording : services.recordings.List(caller)) {
    *response.add_recordings() = std::move(recording);
  }
  return response;
}

Status FetchRecording(Call& call, Services& services) {
  v1::RecordingRequest request;
  RETURN_IF_ERROR(call.Read(request));
  ASSIGN_OR_RETURN(const Fd file, services.recordings.Open(call.caller(), request.name()));
  v1::Chunk chunk;
  do {
    chunk.mutable_data()->resize(kRecordingChunkBytes);
    ASSIGN_OR_RETURN(const size_t size,
                     ReadUpTo(file.get(), chunk.mutable_data()->data(), kRecordingChunkBytes));
    chunk.mutable_data()->resize(size);
    chunk.set_last(size < kRecordingChunkBytes);
  } while (call.Write(chunk) && !chunk.last());
  return OkStatus();
}

StatusOr<v1::DeleteRecordingResponse> DeleteRecording(const v1::RecordingRequest& request,
                                                      const Caller& caller, Services& services) {
  RETURN_IF_ERROR(services.recordings.Delete(caller, request.name()));
  return v1::DeleteRecordingResponse();
}

const Registered<Method> kListRecordings(UnaryMethod("ListRecordings", Scope::kOwn,
                                                     ListRecordings));
const Registered<Method> kFetch({TracerPath("FetchRecording"), Scope::kOwn, FetchRecording});
const Registered<Method> kDelete(UnaryMethod("DeleteRecording", Scope::kOwn, DeleteRecording));

}  // namespace
}  // namespace tracerd::inline rpc
