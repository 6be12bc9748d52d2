#include "daemon/kernel/tracefs/probe_architecture.h"

#include <elf.h>

#include "lib/base/text.h"
#include "lib/spec/event_list.h"

namespace tracerd::inline tracefs {
namespace {

std::optional<int64_t> ParseSigned(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  const std::optional<uint64_t> value = ParseEventNumber(text);
  if (!value) return std::nullopt;
  return static_cast<int64_t>(negative ? 0 - *value : *value);
}

bool SetConstant(std::string_view text, ProbeFetch& fetch) {
  const std::optional<int64_t> value = ParseSigned(text);
  fetch.base = ProbeFetch::kConstant;
  fetch.number = value.value_or(0);
  return value.has_value();
}

bool AddLoad(std::string_view offset, ProbeFetch& fetch) {
  const std::optional<int64_t> value = offset.empty() ? 0 : ParseSigned(offset);
  fetch.loads.push_back(value.value_or(0));
  return value.has_value();
}

bool SetX86Register(std::string_view name, ProbeFetch& fetch) {
  if (!name.starts_with('%')) return false;
  name.remove_prefix(1);
  fetch.base = ProbeFetch::kRegister;
  for (const std::string base : {"ax", "bx", "cx", "dx", "si", "di", "bp", "sp"}) {
    const std::string low_byte = (base[1] == 'x' ? base.substr(0, 1) : base) + "l";
    if (name == "r" + base || name == "e" + base || name == base || name == low_byte) {
      fetch.register_name = base;
      return true;
    }
  }
  if (name.ends_with('d') || name.ends_with('w') || name.ends_with('b')) name.remove_suffix(1);
  const int number = name.starts_with('r') ? ParseInteger<int>(name.substr(1)).value_or(0) : 0;
  fetch.register_name = fmt::format("r{}", number);
  return number >= 8 && number <= 15;
}

// "%edi", "$5" or "-16(%rbp)".
bool ParseX86Operand(std::string_view operand, ProbeFetch& fetch) {
  if (operand.starts_with('$')) return SetConstant(operand.substr(1), fetch);
  const size_t open = operand.find('(');
  if (open == std::string_view::npos) return SetX86Register(operand, fetch);
  return operand.ends_with(')') && AddLoad(operand.substr(0, open), fetch) &&
         SetX86Register(operand.substr(open + 1, operand.size() - open - 2), fetch);
}

bool SetArm64Register(std::string_view name, ProbeFetch& fetch) {
  fetch.base = ProbeFetch::kRegister;
  fetch.register_name = "sp";
  if (name == "sp") return true;
  if (!name.starts_with('x') && !name.starts_with('w')) return false;
  const unsigned number = ParseInteger<unsigned>(name.substr(1)).value_or(31);
  fetch.register_name = fmt::format("x{}", number);
  return number <= 30;
}

// "x0", "5" or "[sp, 16]".
bool ParseArm64Operand(std::string_view operand, ProbeFetch& fetch) {
  if (!operand.starts_with('['))
    return SetArm64Register(operand, fetch) || SetConstant(operand, fetch);
  if (!operand.ends_with(']')) return false;
  const std::vector<std::string_view> parts = Split(operand.substr(1, operand.size() - 2), ',');
  if (parts.empty() || parts.size() > 2) return false;
  std::string_view offset = parts.size() == 2 ? Trim(parts[1]) : "";
  if (offset.starts_with('#')) offset.remove_prefix(1);
  return SetArm64Register(Trim(parts[0]), fetch) && AddLoad(offset, fetch);
}

constexpr std::string_view kX86Arguments[] = {"di", "si", "dx", "cx", "r8", "r9"};
constexpr std::string_view kArm64Arguments[] = {"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7"};

// "[SIZE@]OPERAND", where a negative size means a signed value.
std::optional<ProbeFetch> ParseUsdtArgument(const ProbeArchitecture& architecture,
                                            std::string_view text) {
  const size_t at = text.find('@');
  const int size =
      at == std::string_view::npos ? 8 : ParseInteger<int8_t>(text.substr(0, at)).value_or(0);
  const int bits = 8 * std::abs(size);
  ProbeFetch fetch{.type = fmt::format("{}{}", size < 0 ? 's' : 'u', bits)};
  if ((bits != 8 && bits != 16 && bits != 32 && bits != 64) ||
      !architecture.parse_operand(text.substr(at + 1), fetch)) {
    return std::nullopt;
  }
  return fetch;
}

}  // namespace

const ProbeArchitecture kX86_64Probes = {EM_X86_64, kX86Arguments, "$stack0", ParseX86Operand};
const ProbeArchitecture kArm64Probes = {EM_AARCH64, kArm64Arguments, "%x30", ParseArm64Operand};

const ProbeArchitecture& HostProbeArchitecture() {
#if defined(__aarch64__)
  return kArm64Probes;
#else
  return kX86_64Probes;
#endif
}

std::vector<std::optional<ProbeFetch>> ParseUsdtArguments(const ProbeArchitecture& architecture,
                                                          std::string_view arguments) {
  std::vector<std::optional<ProbeFetch>> fetches;
  size_t start = 0;
  bool bracketed = false;
  for (size_t i = 0; i <= arguments.size(); ++i) {
    const char c = i < arguments.size() ? arguments[i] : ' ';
    if (c == '[' || c == '(' || c == ']' || c == ')') bracketed = c == '[' || c == '(';
    if (c != ' ' || (bracketed && i < arguments.size())) continue;
    if (i > start) {
      fetches.push_back(ParseUsdtArgument(architecture, arguments.substr(start, i - start)));
      if (fetches.back()) fetches.back()->name = fmt::format("arg{}", fetches.size());
    }
    start = i + 1;
  }
  return fetches;
}

}  // namespace tracerd::inline tracefs
