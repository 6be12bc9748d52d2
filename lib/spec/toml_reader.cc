#define TOML_ENABLE_FORMATTERS 0
#define TOML_EXCEPTIONS 0
// The parser asserts on some malformed input, which it otherwise reports as an error.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include "lib/base/fd.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/spec/toml.h"
#include "lib/spec/toml_keys.h"

namespace tracerd {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr size_t kLongestFile = size_t{1} << 20;
// The parser recurses once for each part of a dotted key, and keys can nest across lines. No real
// file has nearly so many.
constexpr size_t kMostDotsInKeys = 4000;

// The end of the string that opens at `start`.
size_t SkipString(std::string_view text, size_t start) {
  const char mark = text[start];
  const bool multiline = text.substr(start).starts_with(std::string(3, mark));
  const std::string_view closing = text.substr(start, multiline ? 3 : 1);
  size_t at = start + closing.size();
  while (at < text.size() && !text.substr(at).starts_with(closing)) {
    at += mark == '"' && text[at] == '\\' ? 2 : 1;
  }
  // The last characters of a multi-line string may be quotes too.
  return multiline ? text.find_first_not_of(mark, at) : at + 1;
}

Status CheckDottedKeys(std::string_view text, const std::string& file) {
  size_t dots = 0;
  for (size_t at = 0; (at = text.find_first_of(".#\"'", at)) != std::string_view::npos;) {
    if (text[at] != '.') {
      at = text[at] == '#' ? text.find('\n', at) : SkipString(text, at);
    } else if (++dots > kMostDotsInKeys) {
      return Invalid("{}:{}: the keys have more than {} dots in all; use fewer dotted keys", file,
                     std::ranges::count(text.substr(0, at), '\n') + 1, kMostDotsInKeys);
    } else {
      ++at;
    }
  }
  return OkStatus();
}

StatusOr<const FieldDescriptor*> FindField(const Message& message, std::string_view key,
                                           const toml::node& node) {
  const FieldDescriptor* found = nullptr;
  std::vector<std::string> keys;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->name() == key) return field;
    keys.push_back(ShortKey(*field));
    // `keep` is either keep_ns or keep_bytes.
    if (keys.back() == key && (!found || LooksLikeSize(node.value_or(std::string_view())))) {
      found = field;
    }
  }
  if (found != nullptr) return found;
  const std::string hint = DidYouMean(Lowercase(key), keys);
  return Invalid("unknown key{}",
                 hint.empty() ? fmt::format("; here it may be {}", fmt::join(keys, ", ")) : hint);
}

StatusOr<uint64_t> ReadNumber(const FieldDescriptor& field, const toml::node& node) {
  const auto* text = node.as_string();
  if (IsTimeField(field) && text) return ParseDurationNs(text->get());
  if (IsTimeField(field) && node.value_exact<int64_t>() != 0) {
    return Invalid("needs a time with its unit, in quotes, such as \"10s\"");
  }
  if (IsSizeField(field) && text) return ParseSize(text->get());
  const auto number = node.value_exact<int64_t>();
  if (!number || *number < 0) {
    return IsSizeField(field) ? Invalid("needs a size, such as \"16M\"")
                              : Invalid("needs a whole number, not negative and not in quotes");
  }
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_UINT32 && *number > UINT32_MAX) {
    return Invalid("{} is too large", *number);
  }
  return *number;
}

Status ReadScalar(const toml::node& node, const FieldDescriptor* field, Message* message) {
  const auto& fields = *message->GetReflection();
  const bool add = field->is_repeated();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING: {
      if (!node.is_string()) return Invalid("needs text in quotes");
      const std::string& text = node.as_string()->get();
      add ? fields.AddString(message, field, text) : fields.SetString(message, field, text);
      return OkStatus();
    }
    case FieldDescriptor::CPPTYPE_BOOL:
      if (!node.is_boolean()) return Invalid("needs true or false");
      fields.SetBool(message, field, node.as_boolean()->get());
      return OkStatus();
    case FieldDescriptor::CPPTYPE_UINT32: {
      ASSIGN_OR_RETURN(const uint32_t number, ReadNumber(*field, node));
      add ? fields.AddUInt32(message, field, number) : fields.SetUInt32(message, field, number);
      return OkStatus();
    }
    case FieldDescriptor::CPPTYPE_UINT64: {
      ASSIGN_OR_RETURN(const uint64_t number, ReadNumber(*field, node));
      add ? fields.AddUInt64(message, field, number) : fields.SetUInt64(message, field, number);
      return OkStatus();
    }
    default:
      return Invalid("cannot be set from TOML");
  }
}

class Reader {
 public:
  explicit Reader(KeyPlaces& places) : places_(places) {}

  Status ReadTable(const toml::table& table, const std::string& prefix, Message* message) {
    for (const auto& [key, node] : table) {
      const std::string path = prefix + std::string(key.str());
      places_.lines[path] = key.source().begin.line;
      const auto field = FindField(*message, key.str(), node);
      if (!field.ok()) return places_.Blame(path, field.status());
      RETURN_IF_ERROR(ReadField(node, path, *field, message));
    }
    return OkStatus();
  }

 private:
  Status ReadField(const toml::node& node, const std::string& path, const FieldDescriptor* field,
                   Message* message) {
    const auto& fields = *message->GetReflection();
    if (const auto* choice = field->real_containing_oneof()) {
      if (const FieldDescriptor* other = fields.GetOneofFieldDescriptor(*message, choice)) {
        return places_.Blame(path, Invalid("cannot stand in one table with {}", other->name()));
      }
    }
    if (!field->is_repeated()) return ReadValue(node, path, field, message);
    fields.ClearField(message, field);
    // One value where a list belongs is a list of one.
    if (!node.is_array()) return ReadValue(node, path + "[0]", field, message);
    for (size_t i = 0; const toml::node& element : *node.as_array()) {
      RETURN_IF_ERROR(ReadValue(element, fmt::format("{}[{}]", path, i++), field, message));
    }
    return OkStatus();
  }

  Status ReadValue(const toml::node& node, const std::string& path, const FieldDescriptor* field,
                   Message* message) {
    places_.lines.emplace(path, node.source().begin.line);
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) {
      return places_.Blame(path, ReadScalar(node, field, message));
    }
    if (!node.is_table()) return places_.Blame(path, Invalid("needs a table"));
    const auto& fields = *message->GetReflection();
    return ReadTable(*node.as_table(), path + ".",
                     field->is_repeated() ? fields.AddMessage(message, field)
                                          : fields.MutableMessage(message, field));
  }

  KeyPlaces& places_;
};

}  // namespace

Status KeyPlaces::Blame(const std::string& key, const Status& problem) const {
  if (problem.ok()) return problem;
  std::string path = key;
  while (!path.empty() && !lines.contains(path)) {
    const size_t last = path.find_last_of(".[");
    path.resize(last == std::string::npos ? 0 : last);
  }
  const std::string place = path.empty() ? file : fmt::format("{}:{}", file, lines.at(path));
  return WithContext(problem, key.empty() ? place : fmt::format("{}: {}", place, Printable(key)));
}

StatusOr<KeyPlaces> ParseToml(std::string_view text, const std::string& file, Message& message) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.find('\0') != std::string_view::npos) {
    return Invalid("{}:1: this is UTF-16 or binary; save it as UTF-8", file);
  }
  RETURN_IF_ERROR(CheckDottedKeys(text, file));
  const toml::parse_result parsed = toml::parse(text);
  if (!parsed) {
    const std::vector<std::string_view> lines = Lines(text);
    const size_t line = parsed.error().source().begin.line;
    const std::string_view shown = line - 1 < lines.size() ? Trim(lines[line - 1]) : "";
    return Invalid("{}:{}: {}: {}", file, line, Printable(shown.substr(0, 60)),
                   Printable(parsed.error().description()));
  }
  KeyPlaces places{.file = file};
  RETURN_IF_ERROR(Reader(places).ReadTable(parsed.table(), "", &message));
  return places;
}

StatusOr<KeyPlaces> LoadToml(const std::string& file, Message& message) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(file, kLongestFile));
  return ParseToml(text, file, message);
}

bool LooksLikeSize(std::string_view text) {
  return text.find_first_of("bBkKgGTM") != std::string_view::npos && ParseSize(text).ok();
}

}  // namespace tracerd
