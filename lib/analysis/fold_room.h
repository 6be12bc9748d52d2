// Bounds the memory of folds, and gathers what they give up for it.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

namespace tracerd::inline analysis {

struct FoldLimit {
  size_t most;
  // Tells the user what happens past it.
  std::string_view consequence;
};

// The folds behind one output share their limits through this, however many groups --by makes.
// Reports make folds as rows come, deep inside each other, so a fold uses its thread's current one.
class FoldLedger {
 public:
  // Makes a ledger, or none, current while it lives.
  class Scope {
   public:
    explicit Scope(FoldLedger* ledger);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    FoldLedger* outer_;
  };

  // Adds a sentence to the current ledger's approximations, if there is one.
  static void Note(std::string_view text);
  const std::set<std::string, std::less<>>& approximations() const { return approximations_; }

 private:
  friend class FoldRoom;

  std::map<const FoldLimit*, std::shared_ptr<size_t>> used_;
  std::set<std::string, std::less<>> approximations_;
};

// One fold's share of a limit. Without a ledger it has all of it.
class FoldRoom {
 public:
  // `limit` is one of those in fold_limits.h.
  explicit FoldRoom(const FoldLimit& limit) : limit_(&limit) {}
  FoldRoom(const FoldRoom& other);
  FoldRoom& operator=(const FoldRoom& other);
  ~FoldRoom() { Clear(); }

  // Fails once the limit has been reached, and then notes its consequence.
  [[nodiscard]] bool Take(size_t amount = 1);
  // Gives back all that was taken.
  void Clear();
  bool has_refused() const { return has_refused_; }

 private:
  const FoldLimit* limit_;
  // By all who share the limit. Null until the first Take.
  std::shared_ptr<size_t> used_;
  size_t taken_ = 0;
  bool has_refused_ = false;
};

}  // namespace tracerd::inline analysis
