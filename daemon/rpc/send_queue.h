// Writes to a call from a thread of its own, so that its handler can work while the client does.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "daemon/rpc/call.h"

namespace tracerd::inline rpc {

class SendQueue {
 public:
  // Nothing else may write to `call` while this lives.
  explicit SendQueue(Call& call);
  // Waits until all is sent, or the client has gone.
  ~SendQueue();

  // Blocks while the client is far behind. Returns false once it has gone.
  bool Add(SharedMessage message);

 private:
  void SendAll();

  Call& call_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<SharedMessage> messages_;
  size_t bytes_ = 0;
  bool is_closed_ = false;
  bool has_failed_ = false;
  // If none could be started, Add writes by itself.
  std::thread thread_;
};

}  // namespace tracerd::inline rpc
