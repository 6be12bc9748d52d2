#include "daemon/rpc/send_queue.h"

#include <utility>

#include "daemon/host/thread.h"
#include "lib/base/units.h"

namespace tracerd::inline rpc {
namespace {

constexpr size_t kMaxBytes = 4 * kMiB;

}  // namespace

SendQueue::SendQueue(Call& call) : call_(call) {
  if (auto thread = StartThread("send", [this] { SendAll(); }); thread.ok()) {
    thread_ = *std::move(thread);
  }
}

SendQueue::~SendQueue() {
  {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

bool SendQueue::Add(SharedMessage message) {
  if (!thread_.joinable()) return call_.Write(std::move(message));
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return bytes_ < kMaxBytes || has_failed_; });
  if (has_failed_) return false;
  bytes_ += message->size();
  messages_.push_back(std::move(message));
  changed_.notify_all();
  return true;
}

void SendQueue::SendAll() {
  std::unique_lock lock(mutex_);
  while (!has_failed_) {
    changed_.wait(lock, [this] { return !messages_.empty() || is_closed_; });
    if (messages_.empty()) return;
    SharedMessage message = std::move(messages_.front());
    messages_.pop_front();
    const size_t size = message->size();
    lock.unlock();
    const bool sent = call_.Write(std::move(message));
    lock.lock();
    bytes_ -= size;
    has_failed_ = !sent;
    changed_.notify_all();
  }
}

}  // namespace tracerd::inline rpc
