#include "lib/spec/function_name.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "lib/base/text.h"

namespace tracerd::inline spec {
namespace {

// In the order of ProbeName::Kind.
constexpr std::array<std::string_view, 5> kProbePrefixes = {
    "kprobe:", "kretprobe:", "uprobe:", "uretprobe:", "usdt:"};
// KSYM_NAME_LEN.
constexpr size_t kMaxKernelNameBytes = 512;
// MAX_ARG_NAME_LEN.
constexpr size_t kMaxValueNameBytes = 32;

bool IsIdentifier(std::string_view text) {
  return !text.empty() && !std::isdigit(static_cast<unsigned char>(text.front())) &&
         std::ranges::all_of(text, IsWordCharacter);
}

// The last colon that is not half of a "::" or inside an ABI tag such as "[abi:cxx11]".
size_t FindPathEnd(std::string_view text) {
  for (size_t i = text.size(); i-- > 0;) {
    if (text[i] != ':' || text.substr(0, i).ends_with("[abi")) continue;
    if (i == 0 || text[i - 1] != ':') return i;
    --i;
  }
  return std::string_view::npos;
}

StatusOr<ProbeValue> ParseValue(std::string_view text) {
  static const std::vector<std::string> kTypes = {"u8",  "u16", "u32",    "u64",     "s8",
                                                  "s16", "s32", "s64",    "x8",      "x16",
                                                  "x32", "x64", "string", "ustring", "symbol"};
  ProbeValue value;
  std::string_view rest = text;
  const size_t equals = rest.find('=');
  if (equals != std::string_view::npos) {
    value.name = Trim(rest.substr(0, equals));
    rest = Trim(rest.substr(equals + 1));
  }
  if (const size_t colon = rest.find(':'); colon != std::string_view::npos) {
    value.type = Trim(rest.substr(colon + 1));
    rest = rest.substr(0, colon);
    if (std::ranges::find(kTypes, value.type) == kTypes.end()) {
      return Invalid(
          "'{}' is not a type: use u8 to u64, s8 to s64, x8 to x64, string, ustring or "
          "symbol",
          Printable(value.type));
    }
  }
  if (rest.starts_with('$')) rest.remove_prefix(1);
  std::vector<std::string> steps;
  while (true) {
    const size_t end = std::min(rest.find("->"), rest.find('.'));
    steps.emplace_back(Trim(rest.substr(0, end)));
    if (end == std::string_view::npos) break;
    rest.remove_prefix(end + (rest[end] == '.' ? 1 : 2));
  }
  if (equals == std::string_view::npos) value.name = steps.back();
  if (!std::ranges::all_of(steps, IsIdentifier) || !IsIdentifier(value.name)) {
    return Invalid(
        "'{}' is not a probe value: write [NAME=]SOURCE[->MEMBER][:TYPE], such as "
        "size=arg3:u64",
        Printable(text));
  }
  if (value.name.size() > kMaxValueNameBytes) {
    return Invalid("the name '{}' is longer than {} characters: give a shorter one, as in x={}",
                   value.name, kMaxValueNameBytes, steps.front());
  }
  value.source = steps.front();
  value.members.assign(steps.begin() + 1, steps.end());
  return value;
}

StatusOr<std::vector<ProbeValue>> ParseValues(std::string_view list) {
  std::vector<ProbeValue> values;
  for (const std::string_view text : Split(Trim(list), ',')) {
    ASSIGN_OR_RETURN(ProbeValue value, ParseValue(Trim(text)));
    if (std::ranges::find(values, value.name, &ProbeValue::name) != values.end()) {
      return Invalid("two probe values are named '{}': rename one, as in other={}", value.name,
                     value.source);
    }
    values.push_back(std::move(value));
  }
  return values;
}

std::optional<ProbeName::Kind> KindOf(std::string_view text) {
  for (size_t i = 0; i < kProbePrefixes.size(); ++i) {
    if (text.starts_with(kProbePrefixes[i])) return static_cast<ProbeName::Kind>(i);
  }
  return std::nullopt;
}

// Whether it is the start of a probe in a file, cut before the colon that ends its PATH.
bool EndsInPath(std::string_view text) {
  text = Trim(text);
  const std::optional<ProbeName::Kind> kind = KindOf(text);
  if (!kind || ProbeName{.kind = *kind}.is_kernel()) return false;
  return text.find(':', kProbePrefixes[*kind].size()) == std::string_view::npos;
}

}  // namespace

std::string FunctionName::ToString() const {
  if (is_user()) return path + ":" + function;
  return module.empty() ? function : function + "@" + module;
}

bool IsKernelName(std::string_view text, bool globs) {
  // ftrace takes a leading digit for an index into its table, and a leading '!' for a removal.
  if (text.empty() || text.size() >= kMaxKernelNameBytes || text.front() == '!' ||
      text.front() == '-') {
    return false;
  }
  const std::string_view punctuation = globs ? ".$*?[]!-" : ".$";
  return std::ranges::all_of(text, [&](char c) {
    return IsWordCharacter(c) || punctuation.find(c) != std::string_view::npos;
  });
}

StatusOr<FunctionName> ParseFunctionName(std::string_view text) {
  if (std::ranges::any_of(text, [](unsigned char c) { return std::iscntrl(c); })) {
    return Invalid("the function name '{}' holds a control character", Printable(text));
  }
  FunctionName name;
  if (const size_t colon = FindPathEnd(text); colon != std::string_view::npos) {
    name.path = text.substr(0, colon);
    name.function = text.substr(colon + 1);
    if (name.path.empty() || name.function.empty()) {
      return Invalid("'{}' lacks a path or a function: write PATH:FUNC, such as libc:malloc",
                     Printable(text));
    }
    return name;
  }
  const size_t at = text.find('@');
  name.function = text.substr(0, at);
  if (at != std::string_view::npos) {
    name.module = text.substr(at + 1);
    // The kernel spells with '_' what a module's file may spell with '-'.
    if (!IsGlob(name.module)) std::ranges::replace(name.module, '-', '_');
  }
  if (!IsKernelName(name.function, true) ||
      std::isdigit(static_cast<unsigned char>(name.function.front())) ||
      (at != std::string_view::npos && !IsKernelName(name.module, true))) {
    return Invalid(
        "'{}' is not a function name: write FUNC or FUNC@MODULE for the kernel, or "
        "PATH:FUNC for a program",
        Printable(text));
  }
  return name;
}

std::string ProbeName::EventName(std::string_view match) const {
  FunctionName name = target;
  if (IsGlob(name.function) && !match.empty()) name.function = match;
  if (kind == kUsdt) return fmt::format("usdt:{}:{}:{}", name.path, provider, name.function);
  return std::string(kProbePrefixes[kind]) + name.ToString();
}

bool IsProbeName(std::string_view text) { return KindOf(text).has_value(); }

StatusOr<ProbeName> ParseProbeName(std::string_view text) {
  const std::optional<ProbeName::Kind> kind = KindOf(text);
  if (!kind) return Invalid("'{}' is not a probe, such as kprobe:vfs_read", Printable(text));
  ProbeName probe{.kind = *kind};
  std::string_view rest = Trim(text.substr(kProbePrefixes[*kind].size()));
  if (const size_t open = rest.rfind('('); open != std::string_view::npos && rest.ends_with(')')) {
    probe.has_values = true;
    ASSIGN_OR_RETURN(probe.values, ParseValues(rest.substr(open + 1, rest.size() - open - 2)));
    rest = Trim(rest.substr(0, open));
  }
  ASSIGN_OR_RETURN(probe.target, ParseFunctionName(rest));
  if (probe.kind == ProbeName::kUsdt) {
    const size_t colon = probe.target.path.rfind(':');
    if (colon == std::string::npos || colon == 0 || colon + 1 == probe.target.path.size()) {
      return Invalid("'{}' is not of the form usdt:PATH:PROVIDER:NAME", Printable(text));
    }
    probe.provider = probe.target.path.substr(colon + 1);
    probe.target.path.resize(colon);
  }
  if (probe.is_kernel() == probe.target.is_user()) {
    return Invalid("'{}' is not of the form {}{}", Printable(text), kProbePrefixes[*kind],
                   probe.is_kernel() ? "FUNC or FUNC@MODULE" : "PATH:FUNC");
  }
  return probe;
}

std::vector<std::string> SplitEventList(std::string_view text) {
  std::vector<std::string> names;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    const char c = i < text.size() ? text[i] : '\0';
    if (c == '(' || c == '[' || c == '{') ++depth;
    if ((c == ')' || c == ']' || c == '}') && depth > 0) --depth;
    if (i == text.size() ||
        (c == ',' && depth == 0 && !EndsInPath(text.substr(start, i - start)))) {
      const std::string_view name = Trim(text.substr(start, i - start));
      if (!name.empty()) names.emplace_back(name);
      start = i + 1;
    }
  }
  return names;
}

}  // namespace tracerd::inline spec
