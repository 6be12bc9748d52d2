#include "client/reports/events/event_csv.h"

#include "client/reports/events/event_json.h"
#include "lib/base/text.h"
#include "lib/formats/csv.h"
#include "lib/spec/trace_options.h"

namespace tracerd::inline reports::inline events {
namespace {

bool NamesOneEvent(const v1::SessionSpec& spec) {
  if (spec.sources_size() != 1 || spec.sources(0).events().select_size() != 1) return false;
  const std::string& name = spec.sources(0).events().select(0).name();
  return !IsGlob(name) && name.find(':') < name.size() - 1;
}

struct RowPlan {
  explicit RowPlan(const RowSchema& schema) : shape(schema), json(shape.fields) {
    if (shape.stack != kNoField) stack.emplace(schema, shape.stack);
    if (shape.user_stack != kNoField) user_stack.emplace(schema, shape.user_stack);
  }

  EventShape shape;
  FieldsJson json;
  std::optional<RowField> stack, user_stack;
};

class EventCsv : public Consumer {
 public:
  EventCsv(Output& out, const v1::SessionSpec& spec, bool many_hosts)
      : csv_(out), many_hosts_(many_hosts), spreads_fields_(!many_hosts && NamesOneEvent(spec)) {
    for (const v1::SourceSpec& source : spec.sources()) {
      const TraceOptions options =
          ParseTraceOptions(source.has_events() ? source.events().options()
                                                : source.functions().options())
              .value_or(TraceOptions());
      stack_ |= source.events().stack() || source.functions().stack() || options.stacktrace;
      user_stack_ |= source.events().user_stack() || options.userstacktrace;
    }
  }

  bool wants_order() const override { return true; }

  void OnRows(const Rows& rows) override {
    if (rows.schema.type() != kEventType) return;
    const auto& plan = rows.schema.State<RowPlan>(this, rows.schema);
    if (!wrote_titles_) WriteTitles(plan.shape.fields);
    for (size_t row = rows.begin; row < rows.end; ++row) WriteEvent(plan, rows, row);
  }

  Status Finish() override {
    if (!wrote_titles_) WriteTitles({});
    return OkStatus();
  }

 private:
  void WriteTitles(const std::vector<RowField>& fields) {
    wrote_titles_ = true;
    if (many_hosts_) csv_.Text("host");
    csv_.Texts({"time_ns", "cpu", "pid", "tid", "comm", "event"});
    if (stack_) csv_.Text("stack");
    if (user_stack_) csv_.Text("user_stack");
    if (spreads_fields_) {
      for (const RowField& field : fields) csv_.Text("fields." + field.name);
    } else {
      csv_.Texts({"fields", "names"});
    }
    csv_.EndRow();
  }

  void WriteEvent(const RowPlan& plan, const Rows& rows, size_t row) {
    const EventShape& shape = plan.shape;
    if (many_hosts_) csv_.Text(rows.segment.stream().host);
    csv_.Number(rows.time_ns(row)).Number(rows.value(row, shape.cpu));
    csv_.Number(rows.value(row, shape.pid)).Number(rows.value(row, shape.tid));
    csv_.Text(rows.text(row, shape.comm)).Text(rows.schema.name());
    if (stack_) WriteStack(plan.stack, rows, row);
    if (user_stack_) WriteStack(plan.user_stack, rows, row);
    if (spreads_fields_) {
      for (const RowField& field : shape.fields) WriteField(field, rows, row);
    } else {
      plan.json.WriteFields(object_, rows, row);
      TakeObject();
      plan.json.WriteNames(object_, "", rows, row);
      TakeObject();
    }
    csv_.EndRow();
  }

  void WriteField(const RowField& field, const Rows& rows, size_t row) {
    text_.clear();
    AppendFieldText(text_, field, rows.segment, field.Value(rows, row));
    csv_.Text(text_);
  }

  void WriteStack(const std::optional<RowField>& stack, const Rows& rows, size_t row) {
    stack ? WriteField(*stack, rows, row) : void(csv_.Empty());
  }

  void TakeObject() {
    csv_.Text(object_.contents());
    object_.Commit(object_.contents().data());
  }

  CsvWriter csv_;
  bool many_hosts_;
  bool spreads_fields_;
  bool stack_ = false;
  bool user_stack_ = false;
  bool wrote_titles_ = false;
  std::string text_;
  Output object_;
};

}  // namespace

std::unique_ptr<Consumer> MakeEventCsv(Output& out, const v1::SessionSpec& spec, bool many_hosts) {
  return std::make_unique<EventCsv>(out, spec, many_hosts);
}

}  // namespace tracerd::inline reports::inline events
