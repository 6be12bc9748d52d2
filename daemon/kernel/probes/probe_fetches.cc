// Turns the values that a user asks of a probe into the kernel's fetches.
#include <algorithm>

#include "daemon/kernel/probes/kprobe_plan.h"
#include "lib/base/text.h"

namespace tracerd::inline probes {
namespace {

// Beyond these, arm64 has no register and its kernel cannot fetch an argument.
constexpr size_t kMaxArguments = 8;

// A `char*` may be any buffer, so it is read as text only where its name says that it is.
std::string NaturalType(const std::optional<KernelType>& type, std::string_view name) {
  if (type && type->kind == KernelType::kInteger && type->size <= 8) {
    return fmt::format("{}{}", type->is_signed ? 's' : 'u', type->size * 8);
  }
  const bool named_as_text =
      name.find("name") != std::string_view::npos || name.find("path") != std::string_view::npos;
  return type && type->is_text && (type->kind == KernelType::kArray || named_as_text) ? "string"
                                                                                      : "x64";
}

// Sets the base of `fetch`, and gives its type where that is known.
StatusOr<std::optional<KernelType>> PlanSource(const ProbeName& probe, const std::string& source,
                                               const KernelSignature* signature,
                                               ProbeFetch& fetch) {
  if (source == "retval" || (source == "ret" && probe.is_return())) {
    if (!probe.is_return()) return Invalid("only a return probe has a retval");
    fetch.base = ProbeFetch::kReturnValue;
    return signature ? std::optional(signature->result) : std::nullopt;
  }
  if (probe.kind == ProbeName::kUretprobe) {
    return Invalid("arguments are gone when a function returns: add a uprobe for them");
  }
  std::vector<std::string> names;
  if (signature != nullptr) {
    for (const KernelParameter& parameter : signature->parameters) names.push_back(parameter.name);
  }
  size_t number = std::ranges::find(names, source) - names.begin() + 1;
  if (number > names.size()) {
    number = source.starts_with("arg") ? ParseInteger<size_t>(source.substr(3)).value_or(0) : 0;
  }
  if (number == 0 && names.empty()) {
    return NotFound("no parameter is known by the name '{}': use arg1, arg2 and so on", source);
  }
  if (number == 0) {
    return NotFound("there is no parameter '{}'; there are {}", source, fmt::join(names, ", "));
  }
  if (number > kMaxArguments) return Invalid("a probe reads arg1 to arg{} only", kMaxArguments);
  fetch.number = static_cast<int64_t>(number);
  if (number > names.size()) return std::nullopt;
  return signature->parameters[number - 1].type;
}

StatusOr<ProbeFetch> PlanFetch(const ProbeName& probe, const ProbeValue& value,
                               const KernelSignature* signature) {
  ProbeFetch fetch{.name = value.name};
  ASSIGN_OR_RETURN(std::optional<KernelType> type,
                   PlanSource(probe, value.source, signature, fetch));
  for (const std::string& name : value.members) {
    if (!type)
      return Unsupported("the type of {} is not known, so neither are its members", value.source);
    ASSIGN_OR_RETURN(const KernelMember member, KernelBtf::FindMember(*type, name));
    if (type->kind == KernelType::kPointer) fetch.loads.push_back(0);
    if (fetch.loads.empty()) return Unsupported("{} is a struct passed by value", value.source);
    fetch.loads.back() += member.offset;
    type = member.type;
  }
  const bool is_array = type && type->kind == KernelType::kArray;
  if (value.type.empty() && type && !type->fits_register() && !type->is_text) {
    return Invalid("{} is not a number, a pointer or text: name a member of it, or give a type",
                   value.name);
  }
  fetch.type = value.type.empty()
                   ? NaturalType(type, value.members.empty() ? value.source : value.members.back())
                   : value.type;
  // The kernel reads text from where the last load would read.
  if (fetch.type.ends_with("string") && !is_array) fetch.loads.push_back(0);
  return fetch;
}

}  // namespace

StatusOr<std::vector<ProbeFetch>> PlanFetches(const ProbeName& probe,
                                              const KernelSignature* signature) {
  std::vector<ProbeValue> values = probe.values;
  if (!probe.has_values && probe.is_return()) {
    if (signature == nullptr || signature->result.fits_register()) {
      values.push_back({.name = "retval", .source = "retval"});
    }
  } else if (!probe.has_values && signature != nullptr) {
    for (const KernelParameter& parameter : signature->parameters) {
      const std::string numbered = fmt::format("arg{}", values.size() + 1);
      const std::string& name = parameter.name.empty() ? numbered : parameter.name;
      if (values.size() < kMaxArguments) values.push_back({.name = name, .source = name});
    }
  }
  std::vector<ProbeFetch> fetches;
  for (const ProbeValue& value : values) {
    ASSIGN_OR_RETURN(fetches.emplace_back(), PlanFetch(probe, value, signature));
  }
  return fetches;
}

}  // namespace tracerd::inline probes
