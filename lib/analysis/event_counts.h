// Counts events by name, and by the values of some fields. It can add up one more field.
//
// Its memory is bounded. When that is full, the smaller half of the keys are merged into one for
// each event, so frequent keys stay, and the totals over all keys stay exact.
#pragma once

#include <absl/container/node_hash_map.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/stream/consumer.h"
#include "lib/tracefmt/event_shape.h"

namespace tracerd::inline analysis {

class EventCounts : public Consumer {
 public:
  static constexpr size_t kDefaultBytes = size_t{64} << 20;

  struct Value {
    // kAbsent: the event has no such field. kOther: the keys that were merged.
    enum Kind { kAbsent, kNumber, kText, kOther };
    Kind kind = kAbsent;
    // Bytes. A number is in decimal; see AppendFieldText for the rest.
    std::string text;
    auto operator<=>(const Value&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Value& value) {
      return Hash::combine(std::move(hash), value.kind, value.text);
    }
  };
  struct Key {
    std::string event;
    // One for each name of `by`.
    std::vector<Value> values;
    auto operator<=>(const Key&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Key& key) {
      return Hash::combine(std::move(hash), key.event, key.values);
    }
  };
  struct Total {
    uint64_t count = 0;
    // Nothing unless one of the events has the field to add up.
    std::optional<int64_t> sum;
  };
  struct Count : Total {
    const Key* key;
  };
  // Hears, once for each event, of a field that it lacks, and of the names that it has.
  using OnAbsent = std::function<void(const std::string& event, const std::string& name,
                                      const std::vector<std::string>& names)>;

  // A name is as in JSON: host, cpu, pid, tid, comm, stack, user_stack or fields.NAME, where
  // "fields." may be left out unless it is one of those; or one of TaskKeys.
  explicit EventCounts(std::vector<std::string> by, size_t max_bytes = kDefaultBytes,
                       OnAbsent on_absent = nullptr)
      : by_(std::move(by)), max_bytes_(max_bytes), on_absent_(std::move(on_absent)) {}

  // Call these before the first row. The field must be a number.
  void SetSummedField(std::string name) { summed_ = std::move(name); }
  void SetRowType(std::string_view type) { row_type_ = type; }

  void OnRows(const Rows& rows) override;
  void OnCleared(const StreamInfo& stream) override;

  const std::vector<std::string>& by() const { return by_; }
  const std::string& summed() const { return summed_; }
  // Highest sum first, and then highest count. The keys live until the next rows.
  std::vector<Count> Sorted() const;
  // The most by which any key's count, and its sum, can be off since keys were merged.
  const Total& max_error() const { return max_error_; }

 private:
  struct Plan;

  void MakePlan(const RowSchema& schema, Plan& plan);
  Total& CounterFor(const Plan& plan, const Rows& rows, size_t row);
  void MergeSmallerHalf();

  std::vector<std::string> by_;
  size_t max_bytes_;
  OnAbsent on_absent_;
  std::string summed_;
  std::string_view row_type_ = kEventType;
  absl::node_hash_map<Key, Total> counts_;
  size_t bytes_ = 0;
  // Changes when keys are removed.
  uint64_t generation_ = 0;
  Total max_error_;
  std::set<std::string> events_;
  std::string cells_;
};

}  // namespace tracerd::inline analysis
