#include "client/cli/verb.h"
#include "client/connection/connection.h"
#include "client/reports/destination.h"
#include "lib/base/text.h"
#include "lib/formats/csv.h"
#include "lib/formats/json.h"
#include "lib/formats/text_table.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {
namespace {

using Events = std::vector<v1::EventDescription>;

std::string KindOf(const v1::Field& field) { return Lowercase(v1::Field::Type_Name(field.type())); }

void WriteText(Output& out, const Events& events) {
  for (const v1::EventDescription& event : events) {
    if (&event != &events.front()) out.Append('\n');
    out.Print("{} (id {})\n", Printable(event.name()), event.id());
    TextTable table({{"FIELD"},
                     {"TYPE"},
                     {"OFFSET", TextTable::kRight},
                     {"SIZE", TextTable::kRight},
                     {"KIND"}});
    for (const v1::FieldLayout& layout : event.fields()) {
      table.AddRow({layout.field().name(), layout.field().c_type(), std::to_string(layout.offset()),
                    std::to_string(layout.size()), KindOf(layout.field())});
    }
    table.Write(out);
    out.Print("print fmt: {}\n", Printable(event.print_format()));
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

void WriteCsv(Output& out, const Events& events) {
  CsvWriter csv(out);
  csv.Texts({"event", "field", "c_type", "offset", "size", "kind"}).EndRow();
  for (const v1::EventDescription& event : events) {
    for (const v1::FieldLayout& layout : event.fields()) {
      csv.Texts({event.name(), layout.field().name(), layout.field().c_type()});
      csv.Number(layout.offset()).Number(layout.size()).Text(KindOf(layout.field())).EndRow();
    }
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
    const auto write = format == Format::kJson  ? WriteJson
                       : format == Format::kCsv ? WriteCsv
                                                : WriteText;
    write(out, events);
  }));
  return 0;
}

const Registered<Verb> kDescribe({
    .name = "describe",
    .summary = "show an event's fields, with their types and offsets",
    .operands = "EVENT...",
    .options = [] { return OutputOptions(TableFormats()); },
    .run = RunDescribe,
});

}  // namespace
}  // namespace tracerd::inline commands
