#include "lib/tracefmt/print_sources.h"

#include "lib/base/kernel_release.h"
#include "lib/base/text.h"
#include "lib/tracefmt/event_shape.h"
#include "lib/tracefmt/user_text.h"

namespace tracerd::inline tracefmt {
namespace {

constexpr std::string_view kEnterPrefix = "syscalls:sys_enter_";
constexpr std::string_view kExitPrefix = "syscalls:sys_exit_";

std::string_view PrintFormatOf(const RowSchema& schema) {
  static constexpr std::string_view kLabel = "\nprint fmt: ";
  const std::string_view format = schema.proto().format();
  const size_t start = format.find(kLabel);
  return start == std::string_view::npos ? "" : format.substr(start + kLabel.size());
}

bool HasField(const RowSchema& schema, std::string_view name) {
  return schema.OwnField(name) != kNoField;
}

bool IsProbe(const RowSchema& schema) {
  return HasField(schema, "__probe_ip") || HasField(schema, "__probe_func");
}

// Collects a format and its arguments side by side.
class FormatBuilder {
 public:
  void Add(std::string_view text, std::string_view argument = "") {
    text_ += text;
    if (!argument.empty()) arguments_.append(", ").append(argument);
  }
  std::string Source() const { return fmt::format("\"{}\"{}", text_, arguments_); }

 private:
  std::string text_, arguments_;
};

// The bytes that a system call read from the caller's memory, for the argument `name`.
void AddUserData(FormatBuilder& format, const RowSchema& schema, const std::string& name,
                 std::string_view next_argument) {
  const std::string data = UserTextField(name);
  if (!HasField(schema, data)) return;
  if (PrintFormatOf(schema).find("__print_dynamic_array(" + data) == std::string_view::npos) {
    return format.Add(R"( \"%s\")", "REC->" + data);
  }
  const std::string length = fmt::format("__get_dynamic_array_len({})", data);
  format.Add(fmt::format(" (%{}", kUserBytesLetter), "REC->" + data);
  // In each such call the next argument is the size.
  if (!next_argument.empty()) {
    format.Add("%s", fmt::format(R"({} < REC->{} ? ", ..." : "")", length, next_argument));
  }
  format.Add(")");
}

// sys_enter_openat_print, in kernels whose format file names the flags, as their values differ
// between architectures.
std::optional<std::string> OpenAtFormat(const RowSchema& schema) {
  const std::string_view format = PrintFormatOf(schema);
  const size_t first = format.find("{ 0x");
  const size_t directory_end = format.find(R"(, "O_DIRECTORY")");
  if (directory_end == std::string_view::npos || first > directory_end) return std::nullopt;
  const size_t directory = format.rfind('{', directory_end) + 1;
  const std::string temporary =
      fmt::format("(0x400000 | {})", format.substr(directory, directory_end - directory));

  FormatBuilder builder;
  builder.Add("(dfd: %lu, filename: %lu", "REC->dfd, REC->filename");
  AddUserData(builder, schema, "filename", "");
  builder.Add(", flags: %s", R"(REC->flags & 3 ? "" : REC->flags ? "O_RDONLY|" : "O_RDONLY")");
  builder.Add("%s", fmt::format(R"(__print_flags(REC->flags, "|", {{{}, "O_TMPFILE"}}, {}))",
                                temporary, format.substr(first, format.rfind('}') + 1 - first)));
  builder.Add(fmt::format("%{})", kModeLetter),
              fmt::format("REC->flags & (0x40 | {}) ? (u32)REC->mode : -1L", temporary));
  return builder.Source();
}

// print_syscall_enter. From 6.18 it marks its hexadecimal, and from 6.19 it adds the user's data.
PrintSource SyscallEnterSource(const RowSchema& schema, const PrintSettings& settings) {
  std::vector<std::string> names;
  for (const RowField& field : EventShape(schema).fields) {
    if (field.name != "__syscall_nr" && !GlobMatches("__*_val", field.name)) {
      names.push_back(field.name);
    }
  }
  const std::string value =
      KernelIsAtLeast(settings.kernel, 6, 18) ? fmt::format("%l{}", kSyscallArgumentLetter) : "%lx";
  FormatBuilder format;
  format.Add("(");
  for (size_t i = 0; i < names.size(); ++i) {
    format.Add(fmt::format("{}{}: {}", i > 0 ? ", " : "", names[i], value), "REC->" + names[i]);
    AddUserData(format, schema, names[i], i + 1 < names.size() ? names[i + 1] : "");
  }
  format.Add(")");
  return {"sys_" + Printable(schema.name().substr(kEnterPrefix.size())), format.Source()};
}

// The format file gives the places of a probe as "%lx", where the kernel prints symbols.
std::string ProbeFormat(const RowSchema& schema) {
  std::string format(PrintFormatOf(schema));
  const bool in_kernel = schema.name().starts_with("kprobe") || schema.name().starts_with("kret");
  const auto replace = [&](std::string_view from, std::string_view to) {
    if (format.starts_with(from)) format.replace(0, from.size(), to);
  };
  replace(R"("(%lx))", in_kernel ? R"("(%pS))" : R"("(0x%lx))");
  // The kernel's line names the caller first, although the arguments here have it second.
  static constexpr std::string_view kPlaces = "REC->__probe_func, REC->__probe_ret_ip";
  if (const size_t places = format.find(kPlaces); places != std::string::npos) {
    format.replace(places, kPlaces.size(), "REC->__probe_ret_ip, REC->__probe_func");
    replace(R"("(%lx <- %lx))", in_kernel ? R"("(%pS <- %ps))" : R"("(0x%lx <- 0x%lx))");
  }
  return format;
}

}  // namespace

std::string EventLabel(const RowSchema& schema) {
  const std::string_view name = schema.name();
  return Printable(IsProbe(schema) ? name : name.substr(name.find(':') + 1)) + ": ";
}

PrintSource KernelPrintSource(const RowSchema& schema, const PrintSettings& settings) {
  const std::string& name = schema.name();
  if (name == "syscalls:sys_enter_openat") {
    if (const auto format = OpenAtFormat(schema)) return {"sys_openat", *format};
  }
  if (name.starts_with(kEnterPrefix)) return SyscallEnterSource(schema, settings);
  if (name.starts_with(kExitPrefix)) {
    return {"sys_" + Printable(name.substr(kExitPrefix.size())), R"(" -> 0x%lx", REC->ret)"};
  }
  if (name == "ftrace:function") {
    FormatBuilder format;
    format.Add("%Y", "REC->ip");
    if (settings.print_parent) format.Add(" <-%Y", "REC->parent_ip");
    return {"", format.Source()};
  }
  if (name == "ftrace:print") return {"", R"("%Y: %W", REC->ip, REC->buf)"};
  static_assert(kPlaceLetter == 'Y' && kMarkerLetter == 'W');
  if (IsProbe(schema)) return {EventLabel(schema), ProbeFormat(schema)};
  return {EventLabel(schema), std::string(PrintFormatOf(schema))};
}

}  // namespace tracerd::inline tracefmt
