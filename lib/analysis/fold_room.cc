#include "lib/analysis/fold_room.h"

#include <utility>

namespace tracerd::inline analysis {
namespace {

thread_local FoldLedger* current_ledger = nullptr;

}  // namespace

FoldLedger::Scope::Scope(FoldLedger* ledger) : outer_(std::exchange(current_ledger, ledger)) {}

FoldLedger::Scope::~Scope() { current_ledger = outer_; }

void FoldLedger::Note(std::string_view text) {
  if (current_ledger != nullptr && !current_ledger->approximations_.contains(text)) {
    current_ledger->approximations_.emplace(text);
  }
}

FoldRoom::FoldRoom(const FoldRoom& other) : limit_(other.limit_) { *this = other; }

FoldRoom& FoldRoom::operator=(const FoldRoom& other) {
  if (this == &other) return *this;
  Clear();
  limit_ = other.limit_;
  used_ = other.used_;
  taken_ = other.taken_;
  has_refused_ = other.has_refused_;
  if (used_ != nullptr) *used_ += taken_;
  return *this;
}

bool FoldRoom::Take(size_t amount) {
  if (used_ == nullptr) {
    used_ = std::make_shared<size_t>(0);
    if (current_ledger != nullptr) {
      used_ = current_ledger->used_.try_emplace(limit_, used_).first->second;
    }
  }
  if (*used_ >= limit_->most) {
    if (!std::exchange(has_refused_, true)) FoldLedger::Note(limit_->consequence);
    return false;
  }
  *used_ += amount;
  taken_ += amount;
  return true;
}

void FoldRoom::Clear() {
  if (used_ != nullptr) *used_ -= std::exchange(taken_, 0);
  has_refused_ = false;
}

}  // namespace tracerd::inline analysis
