#include "client/reports/syscalls/call_shape.h"

#include <fmt/compile.h>

#include "lib/base/quoted.h"
#include "lib/base/text.h"
#include "lib/stream/schema.h"

namespace tracerd::inline reports::inline syscall_reports {
namespace {

using Argument = CallShape::Argument;

Argument::Form FormOf(const v1::Field& field) {
  if (field.type() == v1::Field::SIGNED) return Argument::kSigned;
  if (field.type() == v1::Field::ADDRESS) return Argument::kAddress;
  if (field.type() != v1::Field::STRING) return Argument::kUnsigned;
  if (field.c_type() == kStringArgument) return Argument::kString;
  return field.c_type() == kStringsArgument ? Argument::kStrings : Argument::kText;
}

template <typename Integer>
void AppendNumber(std::string& line, Integer number) {
  const fmt::format_int digits(number);
  line.append(digits.data(), digits.size());
}

void AppendAddress(std::string& line, uint64_t address) {
  char digits[sizeof("0x") + 16];
  line.append(digits, fmt::format_to(digits, FMT_COMPILE("0x{:x}"), address) - digits);
}

// The daemon's text is plain ASCII, but a recording may hold anything.
void AppendText(std::string& line, std::string_view text) {
  const bool is_plain = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
  is_plain ? line += text : line += Printable(text);
}

void AppendFile(std::string& line, std::string_view file) {
  if (file.empty()) return;
  line += '<';
  AppendEscaped(line, file, '>');
  line += '>';
}

void AppendArgument(std::string& line, const Call& call, const Argument& argument) {
  const uint64_t value = call.value(argument.column);
  switch (call.Lacks(argument) ? Argument::kText : argument.form) {
    case Argument::kSigned:
      return AppendNumber(line, static_cast<int64_t>(value));
    case Argument::kUnsigned:
      return AppendNumber(line, value);
    case Argument::kAddress:
      return value == 0 ? void(line += "NULL") : AppendAddress(line, value);
    case Argument::kText:
      return AppendText(line, call.text(argument.column));
    case Argument::kString:
      return AppendQuoted(line, call.text(argument.column), call.Cuts(argument));
    case Argument::kStrings:
      line += '[';
      for (const char* separator = ""; const std::string_view word : call.Strings(argument)) {
        line += std::exchange(separator, ", ");
        AppendQuoted(line, word);
      }
      line += call.Cuts(argument) ? "...]" : "]";
  }
}

}  // namespace

CallShape::CallShape(const RowSchema& schema)
    : name(Printable(schema.name())),
      pid(schema.Field("pid")),
      tid(schema.Field("tid")),
      comm(schema.Field("comm")),
      duration(schema.Field("duration_ns")),
      state(schema.Field("state")),
      result(schema.Field("result")),
      error_name(schema.Field("errno")),
      error(schema.Field("error")),
      result_file(schema.Field("result_file")),
      stack(schema.Field("stack")),
      unread(schema.Field("unread")),
      cut(schema.Field("cut")),
      returns_pointer(FindProperty(schema.proto().properties(), kResultProperty) == "pointer"),
      returns_mode(FindProperty(schema.proto().properties(), kResultProperty) == "mode") {
  uint64_t bit = 1;
  for (int column = 1; column < schema.proto().fields_size(); ++column) {
    const v1::Field& field = schema.proto().fields(column);
    if (field.context()) continue;
    arguments.push_back({field.name(), FormOf(field), column, schema.Field(field.name() + ".file"),
                         std::exchange(bit, bit << 1)});
  }
}

const CallShape& CallShape::Of(const Rows& rows) {
  static constexpr char kOwner = 0;
  return rows.schema.State<CallShape>(&kOwner, rows.schema);
}

std::vector<std::string_view> Call::Strings(const Argument& argument) const {
  const std::string_view all = text(argument.column);
  std::vector<std::string_view> strings = Split(all, '\0');
  if (all.ends_with('\0')) strings.pop_back();
  return strings;
}

void Call::AppendArguments(std::string& line) const {
  for (bool is_first = true; const Argument& argument : shape.arguments) {
    if (Omits(argument)) continue;
    if (!std::exchange(is_first, false)) line += ", ";
    AppendArgument(line, *this, argument);
    AppendFile(line, text(argument.file));
  }
}

void Call::AppendResult(std::string& line) const {
  const uint64_t result = value(shape.result);
  if (!has_returned()) {
    line += '?';
  } else if (has_failed()) {
    // The program never sees the codes that ask for a restart.
    const std::string_view name = text(shape.error_name);
    line += name.starts_with("ERESTART") && name != "ERESTART" ? "? " : "-1 ";
    AppendText(line, name);
    line += " (";
    AppendText(line, text(shape.error));
    line += ')';
  } else if (shape.returns_pointer) {
    AppendAddress(line, result);
  } else if (shape.returns_mode) {
    line += fmt::format("{:#03o}", result);
  } else {
    AppendNumber(line, static_cast<int64_t>(result));
    AppendFile(line, text(shape.result_file));
  }
}

}  // namespace tracerd::inline reports::inline syscall_reports
