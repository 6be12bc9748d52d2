#include "lib/analysis/event_counts.h"

#include "lib/base/text.h"
#include "lib/stream/task_groups.h"
#include "lib/tracefmt/user_text.h"

namespace tracerd::inline analysis {

struct EventCounts::Plan {
  bool made = false;
  std::vector<std::optional<RowField>> fields;
  // For the names that are a task's keys, and no field of the event's own.
  std::vector<TaskGrouper> groupers;
  std::vector<int> task_columns;
  // By the row's cells, whose ids mean the same throughout the segment.
  StringMap<Total*> counters;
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
  if (counts_.size() >= max_keys_ && !counts_.contains(key)) {
    key.values.assign(by_.size(), {Value::kOther, "[other]"});
  }
  return counts_[std::move(key)];
}

void EventCounts::OnRows(const Rows& rows) {
  if (rows.schema.type() != row_type_ || rows.begin == rows.end) return;
  Plan& plan = rows.schema.State<Plan>(this);
  if (!plan.made) MakePlan(rows.schema, plan);
  const size_t step = by_.empty() && !plan.summed ? rows.end - rows.begin : 1;
  for (size_t row = rows.begin; row < rows.end; row += step) {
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
    if (plan.summed) {
      counter->sum = static_cast<int64_t>(counter->sum.value_or(0) + plan.summed->Value(rows, row));
    }
  }
}

void EventCounts::OnCleared(const StreamInfo& /*stream*/) {
  // The keys stay, since plans point at their counters.
  for (auto& [key, total] : counts_) total = {};
}

std::vector<EventCounts::Count> EventCounts::Sorted() const {
  std::vector<Count> sorted;
  for (const auto& [key, total] : counts_) {
    if (total.count > 0) sorted.push_back({total, &key});
  }
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const Count& one) { return std::pair(one.sum, one.count); });
  return sorted;
}

}  // namespace tracerd::inline analysis
