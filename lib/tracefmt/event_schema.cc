#include "lib/tracefmt/event_schema.h"

#include "lib/base/text.h"

namespace tracerd::inline tracefmt {
namespace {

// A syscall's arguments are all declared unsigned and 8 bytes wide, whatever their types.
bool IsSignedRegister(const EventField& field) {
  return field.size == 8 &&
         (field.c_type == "long" || field.c_type == "off_t" || field.c_type == "loff_t");
}

}  // namespace

v1::Field DescribeField(const EventField& field, const FieldUsage& usage) {
  v1::Field result;
  result.set_name(field.name);
  result.set_c_type(Printable(field.c_type));
  if (field.layout != EventField::kInteger) {
    const bool is_text = field.is_text && !usage.is_binary;
    result.set_type(is_text ? v1::Field::STRING : v1::Field::BYTES);
    if (!is_text) {
      result.set_element_size(field.element_size);
      result.set_element_signed(field.is_signed);
    }
  } else if (field.is_pointer || usage.is_address) {
    result.set_type(v1::Field::ADDRESS);
  } else if (field.is_signed || IsSignedRegister(field)) {
    result.set_type(v1::Field::SIGNED);
  }
  return result;
}

v1::Schema MakeEventSchema(std::string_view name, const EventFormat& format,
                           const PrintUsage& usage, bool stack, bool user_stack) {
  v1::Schema schema = MakeTaskSchema("event", Printable(name), {});
  schema.set_format(format.text);
  AddField(schema, {"flags"}, true);
  AddField(schema, {"preempt_count"}, true);
  if (stack) AddField(schema, {"stack", v1::Field::STACK}, true);
  if (user_stack) AddField(schema, {"user_stack", v1::Field::STACK}, true);
  for (size_t i = 0; i < format.fields.size(); ++i) {
    *schema.add_fields() = DescribeField(format.fields[i], usage.fields[i]);
  }
  return schema;
}

absl::flat_hash_map<uint64_t, std::string> ParsePrintkFormats(std::string_view text) {
  constexpr std::string_view kSeparator = " : \"";
  absl::flat_hash_map<uint64_t, std::string> strings;
  for (const std::string_view line : Lines(text)) {
    const size_t separator = line.find(kSeparator);
    const std::optional<uint64_t> address = ParseInteger<uint64_t>(line.substr(0, separator), 16);
    if (separator == std::string_view::npos || !address) continue;
    std::string plain;
    // t_show in trace_printk.c escapes only these three, and leaves a backslash as it is.
    for (size_t i = separator + kSeparator.size(); i + 1 < line.size(); ++i) {
      const size_t escape = line[i] == '\\' && i + 2 < line.size()
                                ? std::string_view("nt\"").find(line[i + 1])
                                : std::string_view::npos;
      plain += escape == std::string_view::npos ? line[i] : "\n\t\""[escape];
      if (escape != std::string_view::npos) ++i;
    }
    strings[*address] = std::move(plain);
  }
  return strings;
}

}  // namespace tracerd::inline tracefmt
