#include "lib/analysis/event_counts.h"

#include <algorithm>

#include "lib/analysis/fold_limits.h"
#include "lib/base/text.h"
#include "lib/stream/task_groups.h"
#include "lib/tracefmt/user_text.h"

namespace tracerd::inline analysis {
namespace {

// With its places in the map and in a plan's.
size_t BytesOf(const EventCounts::Key& key) {
  size_t bytes = 192 + key.event.size();
  for (const EventCounts::Value& value : key.values) bytes += sizeof(value) + value.text.size();
  return bytes;
}

uint64_t Magnitude(std::optional<int64_t> sum) {
  const int64_t value = sum.value_or(0);
  return value < 0 ? -static_cast<uint64_t>(value) : value;
}

void AddTo(std::optional<int64_t>& sum, uint64_t amount) {
  sum = static_cast<int64_t>(sum.value_or(0) + amount);
}

void AddTo(EventCounts::Total& total, const EventCounts::Total& more) {
  total.count += more.count;
  if (more.sum) AddTo(total.sum, *more.sum);
}

}  // namespace

struct EventCounts::Plan {
  bool made = false;
  std::vector<std::optional<RowField>> fields;
  // For the names that are a task's keys, and no field of the event's own.
  std::vector<TaskGrouper> groupers;
  std::vector<int> task_columns;
  // By the row's cells, whose ids mean the same throughout the segment.
  StringMap<Total*> counters;
  uint64_t generation = 0;
  std::optional<RowField> summed;
};

void EventCounts::MakePlan(const RowSchema& schema, Plan& plan) {
  plan.made = true;
  const bool is_new_event = events_.insert(schema.name()).second;
  for (const std::string& name : by_) {
    const std::string field_name = name.starts_with("fields.") ? name.substr(7) : name;
    int column = schema.OwnField(field_name);
    // A path counts by its text, and not by the address that it had.
    const int text = schema.OwnField(UserTextField(field_name));
    if (text != kNoField && schema.proto().fields(text).type() == v1::Field::STRING) column = text;
    for (const char* context : {"cpu", "pid", "tid", "comm", "stack", "user_stack"}) {
      if (name == context) column = schema.Field(name);
    }
    plan.fields.emplace_back();
    plan.groupers.emplace_back();
    if (const TaskGrouper grouper({name});
        column == kNoField && !grouper.empty() && grouper.Check(schema).ok()) {
      plan.groupers.back() = grouper;
      plan.task_columns.push_back(name == "process"  ? schema.Field("pid")
                                  : name == "thread" ? schema.Field("tid")
                                                     : LabelsField(schema));
      continue;
    }
    if (column != kNoField && name != "host") plan.fields.back().emplace(schema, column);
    if (column != kNoField || name == "host" || !is_new_event || !on_absent_) continue;
    std::vector<std::string> names = {"host", "cpu", "pid", "tid", "comm"};
    for (const RowField& field : EventShape(schema).fields) names.push_back(field.name);
    on_absent_(schema.name(), name, names);
  }
  if (summed_.empty()) return;
  std::vector<std::string> numbers;
  for (const RowField& field : EventShape(schema).fields) {
    if (field.type != v1::Field::UNSIGNED && field.type != v1::Field::SIGNED) continue;
    if (field.name == summed_ || "fields." + field.name == summed_) plan.summed = field;
    numbers.push_back(field.name);
  }
  if (!plan.summed && is_new_event && on_absent_) on_absent_(schema.name(), summed_, numbers);
}

EventCounts::Total& EventCounts::CounterFor(const Plan& plan, const Rows& rows, size_t row) {
  Key key{rows.schema.name(), std::vector<Value>(by_.size())};
  for (size_t i = 0; i < by_.size(); ++i) {
    Value& value = key.values[i];
    if (const std::optional<RowField>& field = plan.fields[i]) {
      const bool number = field->type == v1::Field::UNSIGNED || field->type == v1::Field::SIGNED;
      value.kind = number ? Value::kNumber : Value::kText;
      AppendFieldText(value.text, *field, rows.segment, field->Value(rows, row));
      // Only a command's arguments have these, between them.
      std::ranges::replace(value.text, '\0', ' ');
    } else if (!plan.groupers[i].empty()) {
      const RowSchema& schema = rows.schema;
      value.text =
          plan.groupers[i]
              .GroupOf(rows.segment.labels(rows.value(row, LabelsField(schema))),
                       rows.value(row, schema.Field("pid")), rows.value(row, schema.Field("tid")))
              .front();
      value.kind = value.text.empty() ? Value::kAbsent : Value::kText;
    } else if (by_[i] == "host") {
      value = {Value::kText, rows.segment.stream().header.host().name()};
    }
  }
  const auto [entry, is_new] = counts_.try_emplace(std::move(key));
  if (is_new) bytes_ += BytesOf(entry->first);
  return entry->second;
}

void EventCounts::MergeSmallerHalf() {
  const auto size_of = [](const Total& total) {
    return std::pair(Magnitude(total.sum), total.count);
  };
  std::vector<std::pair<uint64_t, uint64_t>> sizes;
  for (const auto& [key, total] : counts_) sizes.push_back(size_of(total));
  const auto median = sizes.begin() + static_cast<ptrdiff_t>((sizes.size() - 1) / 2);
  std::ranges::nth_element(sizes, median);

  StringMap<Total> others;
  uint64_t largest_count = 0;
  absl::erase_if(counts_, [&](const auto& entry) {
    const auto& [key, total] = entry;
    if (key.values.front().kind == Value::kOther || size_of(total) > *median) return false;
    AddTo(others[key.event], total);
    largest_count = std::max(largest_count, total.count);
    bytes_ -= BytesOf(key);
    return true;
  });
  for (const auto& [event, total] : others) {
    AddTo(counts_[{event, std::vector<Value>(by_.size(), {Value::kOther, kOtherName})}], total);
  }
  max_error_.count += largest_count;
  if (!summed_.empty()) AddTo(max_error_.sum, median->first);
  ++generation_;
}

void EventCounts::OnRows(const Rows& rows) {
  if (rows.schema.type() != row_type_ || rows.begin == rows.end) return;
  Plan& plan = rows.schema.State<Plan>(this);
  if (!plan.made) MakePlan(rows.schema, plan);
  const size_t step = by_.empty() && !plan.summed ? rows.end - rows.begin : 1;
  for (size_t row = rows.begin; row < rows.end; row += step) {
    if (bytes_ > max_bytes_ && !by_.empty()) MergeSmallerHalf();
    if (std::exchange(plan.generation, generation_) != generation_) plan.counters.clear();
    cells_.clear();
    for (const std::optional<RowField>& field : plan.fields) {
      if (field) cells_.append(reinterpret_cast<const char*>(rows.column(field->column) + row), 8);
    }
    for (const int column : plan.task_columns) {
      cells_.append(reinterpret_cast<const char*>(rows.column(column) + row), 8);
    }
    Total*& counter = plan.counters[cells_];
    if (counter == nullptr) counter = &CounterFor(plan, rows, row);
    counter->count += step;
    if (plan.summed) AddTo(counter->sum, plan.summed->Value(rows, row));
  }
}

void EventCounts::OnCleared(const StreamInfo& /*stream*/) {
  counts_.clear();
  bytes_ = 0;
  max_error_ = {};
  ++generation_;
}

std::vector<EventCounts::Count> EventCounts::Sorted() const {
  std::vector<Count> sorted;
  for (const auto& [key, total] : counts_) sorted.push_back({total, &key});
  std::ranges::sort(sorted, [](const Count& a, const Count& b) {
    return std::tie(b.sum, b.count, *a.key) < std::tie(a.sum, a.count, *b.key);
  });
  return sorted;
}

}  // namespace tracerd::inline analysis
