// A Call on gRPC's asynchronous interface. Its handler's thread starts each operation, and waits
// until the queue's thread reports that it has completed.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <condition_variable>
#include <mutex>

#include "daemon/rpc/call.h"
#include "daemon/rpc/request.h"

namespace tracerd::inline rpc {

// What the queue's thread runs when an operation completes.
using Completion = std::function<void(bool ok)>;

class GenericCall : public Call {
 public:
  const Caller& caller() const override { return caller_; }

  Status Read(google::protobuf::Message& request) override {
    grpc::ByteBuffer buffer;
    stream.Read(&buffer, &completed_);
    if (!Await()) return absl::OutOfRangeError("the call ended without a request");
    grpc::Slice bytes;
    if (!buffer.DumpToSingleSlice(&bytes).ok()) return Invalid("the request cannot be read");
    return ParseRequest({reinterpret_cast<const char*>(bytes.begin()), bytes.size()}, request);
  }

  bool Write(SharedMessage message) override {
    auto* held = new SharedMessage(std::move(message));
    const grpc::Slice bytes(
        const_cast<char*>((*held)->data()), (*held)->size(),
        [](void* shared) { delete static_cast<SharedMessage*>(shared); }, held);
    stream.Write(grpc::ByteBuffer(&bytes, 1), &completed_);
    return Await();
  }

  void OnCancel(std::function<void()> action) override {
    const std::lock_guard lock(mutex_);
    on_cancel_ = std::move(action);
    if (done_ && on_cancel_) on_cancel_();
  }

  bool SleepUntil(uint64_t deadline_ns) override {
    std::unique_lock lock(mutex_);
    while (!done_ && NowNs() < deadline_ns) {
      changed_.wait_for(lock,
                        std::chrono::milliseconds(TimeoutMs(std::min(deadline_ns, kNever - 1))));
    }
    return !done_;
  }

  void MarkDone() {
    const std::lock_guard lock(mutex_);
    done_ = true;
    if (on_cancel_) on_cancel_();
    changed_.notify_all();
  }

  void set_caller(Caller caller) { caller_ = std::move(caller); }

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};
  Completion on_arrived;
  Completion on_finished;
  Completion on_done;
  // The call is deleted after both on_finished and on_done, which come in either order.
  int completions_left = 2;
  Allowance allowance;

 private:
  bool Await() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return result_.has_value(); });
    return *std::exchange(result_, std::nullopt);
  }

  Caller caller_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<bool> result_;
  bool done_ = false;
  std::function<void()> on_cancel_;
  Completion completed_ = [this](bool ok) {
    const std::lock_guard lock(mutex_);
    result_ = ok;
    changed_.notify_all();
  };
};

}  // namespace tracerd::inline rpc
