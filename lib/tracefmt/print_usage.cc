#include "lib/tracefmt/print_usage.h"

#include <algorithm>
#include <cctype>

#include "lib/base/text.h"

namespace tracerd::inline tracefmt {
namespace {

// One of the comma-separated parts of a print format. The first is the printf format.
struct Argument {
  std::string literals;
  // Words that are values, and words that are called.
  std::vector<std::string_view> names;
  std::vector<std::string_view> calls;
  bool has_operator = false;
  bool has_index = false;
};

// Adds the text of the literal that starts at `open` to `out`, and gives its end.
size_t ReadLiteral(std::string_view text, size_t open, std::string& out) {
  size_t i = open + 1;
  for (; i < text.size() && text[i] != text[open]; ++i) {
    if (text[i] == '\\' && i + 1 < text.size()) ++i;
    out += text[i];
  }
  return i + 1;
}

std::vector<Argument> SplitArguments(std::string_view text) {
  std::vector<Argument> arguments(1);
  int depth = 0;
  for (size_t i = 0; i < text.size();) {
    Argument& argument = arguments.back();
    const char c = text[i];
    if (c == '"' || c == '\'') {
      i = ReadLiteral(text, i, argument.literals);
    } else if (IsWordCharacter(c)) {
      const size_t start = i;
      while (i < text.size() && IsWordCharacter(text[i])) ++i;
      const bool called = Trim(text.substr(i)).starts_with('(');
      (called ? argument.calls : argument.names).push_back(text.substr(start, i - start));
    } else {
      depth += (c == '(' || c == '{' || c == '[') - (c == ')' || c == '}' || c == ']');
      argument.has_operator |= c == '?' || c == '+' || c == '&' || c == '<';
      argument.has_index |= c == '[';
      if (c == ',' && depth == 0) arguments.emplace_back();
      ++i;
    }
  }
  return arguments;
}

// For each argument that the format takes: its conversion without flags or sizes, such as "x" or
// "pS", or "*" for a width.
std::vector<std::string_view> ListConversions(std::string_view format) {
  std::vector<std::string_view> conversions;
  for (size_t i = format.find('%'); i < format.size(); i = format.find('%', i)) {
    const size_t start = format.find_first_not_of("-+ #0123456789.*hlLzZtjq", i + 1);
    if (start == std::string_view::npos) break;
    conversions.insert(conversions.end(), std::ranges::count(format.substr(i, start - i), '*'),
                       "*");
    i = start + 1;
    while (format[start] == 'p' && i < format.size() &&
           std::isalnum(static_cast<unsigned char>(format[i]))) {
      ++i;
    }
    if (format[start] != '%') conversions.push_back(format.substr(start, i - start));
  }
  return conversions;
}

bool MayBeEnumerator(std::string_view name) {
  static constexpr std::string_view kKnown[] = {
      "REC", "unsigned", "signed", "char", "short", "int", "long", "void", "const",  "bool",
      "u8",  "u16",      "u32",    "u64",  "s8",    "s16", "s32",  "s64",  "struct", "enum"};
  return !std::isdigit(static_cast<unsigned char>(name.front())) && !name.ends_with("_t") &&
         std::ranges::find(kKnown, name) == std::end(kKnown);
}

void NoteUse(const EventField& field, const Argument& argument, std::string_view conversion,
             bool is_probe, FieldUsage& usage) {
  const bool is_pointer = conversion.starts_with('p');
  if (field.layout != EventField::kInteger) {
    usage.is_binary |= is_pointer || argument.has_index ||
                       std::ranges::any_of(argument.calls, [](std::string_view call) {
                         return call.starts_with("__print_hex") ||
                                (call.starts_with("__print") && call.ends_with("array"));
                       });
  } else if (field.size == 8) {
    // A probe's pointers are declared as u64, and differ from its numbers only in being hex.
    usage.is_address |= (is_pointer && !argument.has_operator) || (is_probe && conversion == "x");
    usage.needs_symbol |= is_pointer && conversion.size() > 1 &&
                          std::string_view("sSfFB").find(conversion[1]) != std::string_view::npos;
    usage.needs_string |= conversion == "s" && field.is_pointer;
  }
}

}  // namespace

PrintUsage FindPrintUsage(const EventFormat& format) {
  PrintUsage usage{.fields = std::vector<FieldUsage>(format.fields.size())};
  const bool is_probe = !format.fields.empty() && format.fields[0].name.starts_with("__probe_");
  const std::vector<Argument> arguments = SplitArguments(format.print_format);
  const std::vector<std::string_view> conversions = ListConversions(arguments.front().literals);
  for (size_t i = 1; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    usage.uses_jiffies |= std::ranges::any_of(
        argument.calls, [](std::string_view call) { return call.starts_with("jiffies_to_"); });
    for (const std::string_view name : argument.names) {
      const auto field = std::ranges::find(format.fields, name, &EventField::name);
      if (field != format.fields.end()) {
        NoteUse(*field, argument, i <= conversions.size() ? conversions[i - 1] : "", is_probe,
                usage.fields[field - format.fields.begin()]);
      } else if (MayBeEnumerator(name) && std::ranges::count(usage.constants, name) == 0) {
        usage.constants.emplace_back(name);
      }
    }
  }
  // The kernel's text names a probe's place, though its print format gives only the address.
  for (size_t i = 0; i < format.fields.size(); ++i) {
    const EventField& field = format.fields[i];
    if (field.name.starts_with("__probe_") && field.size == 8) {
      usage.fields[i].is_address = usage.fields[i].needs_symbol = true;
    }
  }
  return usage;
}

}  // namespace tracerd::inline tracefmt
