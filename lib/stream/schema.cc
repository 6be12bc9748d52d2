#include "lib/stream/schema.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace tracerd::inline stream {
namespace {

v1::Schema SchemaOf(std::string_view type, std::string_view name,
                    std::initializer_list<FieldSpec> context,
                    std::initializer_list<FieldSpec> fields) {
  v1::Schema schema;
  schema.set_type(std::string(type));
  schema.set_name(Printable(name));
  AddField(schema, {"time_ns"}, /*context=*/true);
  for (const FieldSpec& field : context) AddField(schema, field, /*context=*/true);
  for (const FieldSpec& field : fields) AddField(schema, field);
  return schema;
}

}  // namespace

v1::Schema MakeSchema(std::string_view type, std::string_view name,
                      std::initializer_list<FieldSpec> fields) {
  return SchemaOf(type, name, {}, fields);
}

v1::Schema MakeTaskSchema(std::string_view type, std::string_view name,
                          std::initializer_list<FieldSpec> fields) {
  return SchemaOf(type, name, {{"cpu"}, {"pid"}, {"tid"}, {"comm", v1::Field::STRING}}, fields);
}

v1::Field& AddField(v1::Schema& schema, const FieldSpec& field, bool context) {
  v1::Field& added = *schema.add_fields();
  added.set_name(Printable(field.name));
  added.set_type(field.type);
  added.set_context(context);
  return added;
}

void SetProperty(Properties* properties, std::string_view key, std::string_view value) {
  const auto found = std::find_if(properties->begin(), properties->end(),
                                  [&](const v1::Property& known) { return known.key() == key; });
  v1::Property& property = found == properties->end() ? *properties->Add() : *found;
  property.set_key(std::string(key));
  property.set_value(std::string(value));
}

void SetProperty(Properties* properties, std::string_view key, uint64_t value) {
  SetProperty(properties, key, std::to_string(value));
}

std::string_view FindProperty(const Properties& properties, std::string_view key) {
  for (const v1::Property& property : properties) {
    if (property.key() == key) return property.value();
  }
  return {};
}

std::optional<uint64_t> FindNumber(const Properties& properties, std::string_view key) {
  return ParseInteger<uint64_t>(FindProperty(properties, key));
}

v1::Note MakeNote(std::string_view code, std::string_view text) {
  v1::Note note;
  note.set_time_ns(NowNs());
  note.set_code(std::string(code));
  note.set_text(Printable(text));
  return note;
}

}  // namespace tracerd::inline stream
