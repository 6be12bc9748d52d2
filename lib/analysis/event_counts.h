// Counts events by name, and by the values of some fields. It can add up one more field.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/stream/consumer.h"
#include "lib/tracefmt/event_shape.h"

namespace tracerd::inline analysis {

class EventCounts : public Consumer {
 public:
  struct Value {
    // kAbsent: the event has no such field. kOther: past the limit on keys.
    enum Kind { kAbsent, kNumber, kText, kOther };
    Kind kind = kAbsent;
    // Bytes. A number is in decimal; see AppendFieldText for the rest.
    std::string text;
    auto operator<=>(const Value&) const = default;
  };
  struct Key {
    std::string event;
    // One for each name of `by`.
    std::vector<Value> values;
    auto operator<=>(const Key&) const = default;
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
  // "fields." may be left out unless it is one of those; or one of TaskKeys. Past `max_keys`, new
  // keys share one for each event.
  explicit EventCounts(std::vector<std::string> by, size_t max_keys = SIZE_MAX,
                       OnAbsent on_absent = nullptr)
      : by_(std::move(by)), max_keys_(max_keys), on_absent_(std::move(on_absent)) {}

  // Call these before the first row. The field must be a number.
  void SetSummedField(std::string name) { summed_ = std::move(name); }
  void SetRowType(std::string_view type) { row_type_ = type; }

  void OnRows(const Rows& rows) override;
  void OnCleared(const StreamInfo& stream) override;

  const std::vector<std::string>& by() const { return by_; }
  const std::string& summed() const { return summed_; }
  // Highest sum first, and then highest count. The keys live as long as this does.
  std::vector<Count> Sorted() const;

 private:
  struct Plan;

  void MakePlan(const RowSchema& schema, Plan& plan);
  Total& CounterFor(const Plan& plan, const Rows& rows, size_t row);

  std::vector<std::string> by_;
  size_t max_keys_;
  OnAbsent on_absent_;
  std::string summed_;
  std::string_view row_type_ = kEventType;
  std::map<Key, Total> counts_;
  std::set<std::string> events_;
  std::string cells_;
};

}  // namespace tracerd::inline analysis
