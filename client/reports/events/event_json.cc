#include "client/reports/events/event_json.h"

#include "lib/formats/json.h"
#include "lib/formats/json_labels.h"
#include "lib/stream/task_groups.h"
#include "lib/tracefmt/digits.h"

namespace tracerd::inline reports::inline events {
namespace {

std::string Quoted(std::string_view text) {
  Output out;
  AppendJsonString(out, text);
  return std::string(out.contents());
}

void WriteNumber(Output& out, std::string_view before, uint64_t value, bool is_signed = false) {
  char* cursor = std::ranges::copy(before, out.Reserve(before.size() + kSpareBytes)).out;
  out.Commit(is_signed ? WriteSignedDecimal(cursor, value) : WriteDecimal(cursor, value));
}

void WriteElements(Output& out, std::string_view bytes, IntegerType element) {
  out.Append('[');
  for (size_t i = 0; i < bytes.size() / element.bytes; ++i) {
    WriteNumber(out, i > 0 ? "," : "", ElementOf(bytes, element, i), element.is_signed);
  }
  out.Append(']');
}

// What is the same in each line of one event is encoded once.
struct LinePlan {
  explicit LinePlan(const Rows& rows)
      : shape(rows.schema), fields(shape.fields), labels(LabelsField(rows.schema)) {
    Output first;
    JsonWriter(first).BeginLine(kEventType, rows.segment.stream()).Key("time_ns");
    before_time = first.contents();
    before_fields = fmt::format(R"(,"event":{},"fields":)", Quoted(rows.schema.name()));
  }

  EventShape shape;
  FieldsJson fields;
  int labels;
  std::string before_time, before_fields;
};

class EventJson : public Consumer {
 public:
  explicit EventJson(Output& out) : out_(out) {}

  bool wants_order() const override { return true; }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != kEventType) return;
    const auto& plan = rows.schema.State<LinePlan>(this, rows);
    for (size_t row = rows.begin; row < rows.end; ++row) WriteEvent(plan, rows, row);
  }

 private:
  void WriteEvent(const LinePlan& plan, const Rows& rows, size_t row) {
    const EventShape& shape = plan.shape;
    WriteNumber(out_, plan.before_time, rows.time_ns(row));
    WriteNumber(out_, R"(,"cpu":)", rows.value(row, shape.cpu));
    WriteNumber(out_, R"(,"pid":)", rows.value(row, shape.pid));
    WriteNumber(out_, R"(,"tid":)", rows.value(row, shape.tid));
    out_.Append(R"(,"comm":)");
    AppendJsonString(out_, rows.text(row, shape.comm));
    if (plan.labels != kNoField)
      out_.Append(LabelsText(rows.segment, rows.value(row, plan.labels)));
    out_.Append(plan.before_fields);
    plan.fields.WriteFields(out_, rows, row);
    plan.fields.WriteNames(out_, R"(,"names":)", rows, row);
    WriteStack(R"(,"stack":)", shape.stack, rows, row);
    WriteStack(R"(,"user_stack":)", shape.user_stack, rows, row);
    out_.Append("}\n");
  }

  const std::string& LabelsText(const Segment& segment, uint64_t id) {
    std::string& text = segment.State<absl::flat_hash_map<uint64_t, std::string>>(&out_)[id];
    if (text.empty()) {
      Output object;
      JsonWriter json(object);
      WriteLabels(segment.labels(id), json);
      text = fmt::format(R"(,"labels":{})", object.contents());
    }
    return text;
  }

  void WriteStack(std::string_view key, int column, const Rows& rows, size_t row) {
    if (column == kNoField) return;
    out_.Append(key);
    JsonWriter(out_).Stack(rows.segment, rows.value(row, column));
  }

  Output& out_;
};

}  // namespace

FieldsJson::FieldsJson(const std::vector<RowField>& fields) {
  for (const RowField& field : fields) fields_.emplace_back(field, ',' + Quoted(field.name) + ':');
}

void FieldsJson::WriteFields(Output& out, const Rows& rows, size_t row) const {
  out.Append('{');
  size_t skip_comma = 1;
  for (const auto& [field, text] : fields_) {
    const std::string_view key = std::string_view(text).substr(std::exchange(skip_comma, 0));
    const uint64_t value = field.Value(rows, row);
    if (field.type == v1::Field::ADDRESS) {
      out.Append(key);
      JsonWriter(out).Address(value);
    } else if (field.type == v1::Field::STRING) {
      out.Append(key);
      AppendJsonString(out, rows.segment.text(value));
    } else if (field.type == v1::Field::BYTES) {
      out.Append(key);
      WriteElements(out, rows.segment.text(value), field.element);
    } else {
      WriteNumber(out, key, value, field.type == v1::Field::SIGNED);
    }
  }
  out.Append('}');
}

void FieldsJson::WriteNames(Output& out, std::string_view before, const Rows& rows,
                            size_t row) const {
  bool any = false;
  for (const auto& [field, key] : fields_) {
    if (field.type != v1::Field::ADDRESS) continue;
    const std::string_view name = NameOfAddress(rows.segment, field.Value(rows, row));
    if (name.empty()) continue;
    if (!any) out.Append(before);
    out.Append(std::exchange(any, true) ? ',' : '{');
    out.Append(std::string_view(key).substr(1));
    AppendJsonString(out, name);
  }
  if (any) out.Append('}');
}

std::unique_ptr<Consumer> MakeEventJson(Output& out) { return std::make_unique<EventJson>(out); }

}  // namespace tracerd::inline reports::inline events
