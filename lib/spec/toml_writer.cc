#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/spec/toml.h"
#include "lib/spec/toml_keys.h"

namespace tracerd::inline spec {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const size_t length = Utf8Length(text);
    const auto lead = static_cast<unsigned char>(text[0]);
    if (length == 0 || lead < 0x20 || lead == 0x7f) {
      quoted += fmt::format("\\u{:04x}", lead);
    } else {
      if (lead == '"' || lead == '\\') quoted += '\\';
      quoted += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return quoted + '"';
}

// `index` is ignored unless the field is repeated.
std::string ValueText(const Message& message, const FieldDescriptor* field, int index) {
  const auto& fields = *message.GetReflection();
  const bool list = field->is_repeated();
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) return "true";
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    return Quoted(list ? fields.GetRepeatedString(message, field, index)
                       : fields.GetString(message, field));
  }
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_UINT32) {
    return std::to_string(list ? fields.GetRepeatedUInt32(message, field, index)
                               : fields.GetUInt32(message, field));
  }
  const uint64_t number =
      list ? fields.GetRepeatedUInt64(message, field, index) : fields.GetUInt64(message, field);
  if (IsTimeField(*field)) return Quoted(ExactDuration(number));
  return IsSizeField(*field) ? Quoted(ExactSize(number)) : std::to_string(number);
}

// Where a time and a size would share a key, the size keeps its suffix.
std::string KeyOf(const FieldDescriptor& field) {
  const bool shared = field.containing_type()->FindFieldByName(ShortKey(field) + "_ns") != nullptr;
  return IsSizeField(field) && shared ? field.name() : ShortKey(field);
}

void WriteTable(const Message& message, const std::string& prefix, std::string& out) {
  const auto& fields = *message.GetReflection();
  std::vector<const FieldDescriptor*> set;
  fields.ListFields(message, &set);
  for (const FieldDescriptor* field : set) {
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) continue;
    std::vector<std::string> values(field->is_repeated() ? fields.FieldSize(message, field) : 1);
    for (int i = 0; std::string& value : values) value = ValueText(message, field, i++);
    out += field->is_repeated() ? fmt::format("{} = [{}]\n", KeyOf(*field), fmt::join(values, ", "))
                                : fmt::format("{} = {}\n", KeyOf(*field), values[0]);
  }
  for (const FieldDescriptor* field : set) {
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
    const std::string path = prefix + field->name();
    if (!field->is_repeated()) {
      out += fmt::format("\n[{}]\n", path);
      WriteTable(fields.GetMessage(message, field), path + ".", out);
      continue;
    }
    for (int i = 0; i < fields.FieldSize(message, field); ++i) {
      out += fmt::format("\n[[{}]]\n", path);
      WriteTable(fields.GetRepeatedMessage(message, field, i), path + ".", out);
    }
  }
}

}  // namespace

std::string ToToml(const Message& message) {
  std::string out;
  WriteTable(message, "", out);
  return out.starts_with('\n') ? out.substr(1) : out;
}

}  // namespace tracerd::inline spec
