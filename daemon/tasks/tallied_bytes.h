// Adds a byte count to a shared total, and subtracts it on destruction, from any thread.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace tracerd::inline tasks {

using ByteTally = std::shared_ptr<std::atomic<size_t>>;

class TalliedBytes {
 public:
  // With a null tally, nothing is counted.
  explicit TalliedBytes(ByteTally tally = nullptr, size_t bytes = 0) : tally_(std::move(tally)) {
    Set(bytes);
  }
  TalliedBytes(const TalliedBytes& other) : TalliedBytes(other.tally_, other.bytes_) {}
  TalliedBytes(TalliedBytes&& other) noexcept
      : tally_(std::move(other.tally_)), bytes_(other.bytes_) {}
  TalliedBytes& operator=(TalliedBytes other) noexcept {
    std::swap(tally_, other.tally_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~TalliedBytes() { Set(0); }

  void Set(size_t bytes) {
    // Unsigned wrap-around makes this subtract when the size shrinks.
    if (tally_ != nullptr) tally_->fetch_add(bytes - bytes_, std::memory_order_relaxed);
    bytes_ = bytes;
  }
  const ByteTally& tally() const { return tally_; }

 private:
  ByteTally tally_;
  size_t bytes_ = 0;
};

}  // namespace tracerd::inline tasks
