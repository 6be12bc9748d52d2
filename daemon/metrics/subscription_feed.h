// Reads a session inside the daemon, with the same reader and folds as a client.
#pragma once

#include <mutex>
#include <thread>

#include "daemon/host/thread.h"
#include "daemon/policy/kernel_addresses.h"
#include "daemon/store/subscription.h"
#include "lib/stream/decoded_batch.h"
#include "lib/stream/message_parser.h"
#include "lib/stream/reader.h"

namespace tracerd::inline metrics {

// Feeds `consumer` on a thread of its own, until the session ends or this is destroyed. The
// consumer never sees a kernel address, so nothing that is made of its results can hold one.
class SubscriptionFeed {
 public:
  SubscriptionFeed(std::unique_ptr<Subscription> subscription, Consumer& consumer,
                   TimeWindow window = {})
      : subscription_(std::move(subscription)), reader_(consumer) {
    reader_.SetWindow(window.since_ns, window.until_ns);
  }
  ~SubscriptionFeed() {
    subscription_->Cancel();
    if (thread_.joinable()) thread_.join();
  }

  Status Start() {
    ASSIGN_OR_RETURN(thread_, StartThread("metrics", [this] { Run(); }));
    return OkStatus();
  }

  // Hold it to look at the consumer.
  std::unique_lock<std::mutex> Lock() const { return std::unique_lock(mutex_); }

 private:
  void Run() {
    MessageParser parser;
    KernelAddressFilter filter;
    while (const SharedMessage bytes = subscription_->Next().value_or(nullptr)) {
      v1::StreamMessage* message = parser.Parse(*bytes);
      if (message == nullptr) return;
      filter.Apply(*message);
      const auto lock = Lock();
      if (!reader_.Add(0, *message).ok()) return;
    }
  }

  const std::unique_ptr<Subscription> subscription_;
  mutable std::mutex mutex_;
  StreamReader reader_;
  std::thread thread_;
};

}  // namespace tracerd::inline metrics
