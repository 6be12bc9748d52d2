#include "client/cli/verb.h"
#include "client/connection/connection.h"
#include "client/reports/destination.h"
#include "lib/base/text.h"
#include "lib/formats/result_writer.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {
namespace {

using Events = std::vector<v1::EventDescription>;

std::string KindOf(const v1::Field& field) { return Lowercase(v1::Field::Type_Name(field.type())); }

// Text and CSV have a row for each field, and JSON has a line for each event.
void WriteFields(Output& out, Format format, const Events& events) {
  ResultWriter result(out, format,
                      {.columns = {"event", "field", "c_type", "offset", "size", "kind"},
                       .table = {{"field", "FIELD"},
                                 {"c_type", "TYPE"},
                                 {"offset", "OFFSET", Style::kRight},
                                 {"size", "SIZE", Style::kRight},
                                 {"kind", "KIND"}}});
  result.WriteHeader();
  for (const v1::EventDescription& event : events) {
    if (result.is_text())
      out.Print("{}{} (id {})\n", &event == events.data() ? "" : "\n", Printable(event.name()),
                event.id());
    for (const v1::FieldLayout& layout : event.fields()) {
      const v1::Field& field = layout.field();
      result.Row(event.name(), field.name(), field.c_type(), layout.offset(), layout.size(),
                 KindOf(field));
    }
    result.EndTable(fmt::format("print fmt: {}\n", Printable(event.print_format())));
  }
}

void WriteJson(Output& out, const Events& events) {
  for (const v1::EventDescription& event : events) {
    JsonWriter json(out);
    json.BeginLine("event_format").Key("event").String(event.name()).Key("id").Number(event.id());
    json.Key("fields").BeginArray();
    for (const v1::FieldLayout& layout : event.fields()) {
      json.BeginObject().Key("name").String(layout.field().name());
      json.Key("c_type").String(layout.field().c_type()).Key("offset").Number(layout.offset());
      json.Key("size").Number(layout.size()).Key("kind").String(KindOf(layout.field())).EndObject();
    }
    json.EndArray().Key("print_format").String(event.print_format()).EndLine();
  }
}

StatusOr<int> RunDescribe(const Arguments& arguments) {
  if (arguments.operands.empty()) {
    return Invalid("name an event, such as sched:sched_switch; `tracerctl list events` has them");
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Connection> connection, Connect(arguments));
  Events events;
  for (const std::string& name : arguments.operands) {
    v1::DescribeRequest request;
    request.set_event(Printable(name));
    v1::DescribeResponse response;
    RETURN_IF_ERROR(connection->Call("Describe", request, response));
    events.insert(events.end(), response.events().begin(), response.events().end());
  }

  RETURN_IF_ERROR(WriteResult(arguments, TableFormats(), [&](Format format, Output& out) {
    format == Format::kJson ? WriteJson(out, events) : WriteFields(out, format, events);
  }));
  return 0;
}

const Registered<Verb> kDescribe({
    .name = "describe",
    .summary = "show an event's fields, with their types and offsets",
    .operands = "EVENT...",
    .options = [] { return OutputOptions(TableFormats()); },
    .run = RunDescribe,
    .question = Question::kWhatWorksHere,
});

}  // namespace
}  // namespace tracerd::inline commands
