#include "lib/spec/session_spec.h"

#include <algorithm>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace tracerd::inline spec {
namespace {

constexpr int kMaxSources = 16;
constexpr int kMaxIds = 4096;
constexpr size_t kMaxNameBytes = 64;
constexpr size_t kMaxUnits = 64;
constexpr size_t kMaxPatternBytes = 512;
constexpr size_t kMaxTextBytes = 64 * kKiB;
constexpr int kLongestList = 2 * kMaxIds;
constexpr uint64_t kLargestSize = 64 * kGiB;
constexpr uint64_t kMaxTimeNs = uint64_t{3650} * 86400 * kSecond;

Status CheckName(const std::string& name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '-'; };
  if (name.size() > kMaxNameBytes || !std::isalpha(static_cast<unsigned char>(name[0])) ||
      !std::all_of(name.begin(), name.end(), allowed)) {
    return Invalid("a session's name is a letter and then up to {} letters, digits, - or _",
                   kMaxNameBytes - 1);
  }
  return OkStatus();
}

// Bounds texts and lists, since a source may compare each with thousands of names.
Status CheckLengths(const google::protobuf::Message& message) {
  using google::protobuf::FieldDescriptor;
  const auto& fields = *message.GetReflection();
  std::vector<const FieldDescriptor*> set;
  fields.ListFields(message, &set);
  for (const FieldDescriptor* field : set) {
    // The command's words, which are only kept for the record.
    if (field->type() == FieldDescriptor::TYPE_BYTES) continue;
    const bool is_list = field->is_repeated();
    const int count = is_list ? fields.FieldSize(message, field) : 1;
    // Scope host may list every function that the kernel has.
    if (count > kLongestList && field->containing_type() != v1::FunctionsSpec::descriptor()) {
      return Invalid("{} can have up to {} entries", field->name(), kLongestList);
    }
    for (int i = 0; i < count; ++i) {
      if (field->type() == FieldDescriptor::TYPE_MESSAGE) {
        RETURN_IF_ERROR(CheckLengths(is_list ? fields.GetRepeatedMessage(message, field, i)
                                             : fields.GetMessage(message, field)));
      } else if (field->type() == FieldDescriptor::TYPE_STRING &&
                 (is_list ? fields.GetRepeatedString(message, field, i)
                          : fields.GetString(message, field))
                         .size() > kMaxTextBytes) {
        return Invalid("a text in {} can have up to {}", field->name(), FormatSize(kMaxTextBytes));
      }
    }
  }
  return OkStatus();
}

Status CheckWorkloadNames(const v1::Target& target) {
  const std::vector<std::string_view> units = Split(target.unit(), ',');
  if (units.size() > kMaxUnits) return Invalid("a target can name up to {} units", kMaxUnits);
  for (const std::string_view unit : units) {
    const auto slashes = std::ranges::count(unit, '/');
    if (unit.empty() || slashes > (unit.starts_with("user@") ? 1 : 0)) {
      return Invalid("'{}' is not the name of a unit", Printable(unit.substr(0, kMaxPatternBytes)));
    }
  }
  const std::string& pod = target.pod();
  if (std::max({pod.size(), target.name().size(), target.container().size()}) > kMaxPatternBytes) {
    return Invalid("a name in a target can have up to {} bytes", kMaxPatternBytes);
  }
  if (std::ranges::count(pod, '/') > 1 || pod.starts_with('/') || pod.ends_with('/')) {
    return Invalid("a pod is NAME or NAMESPACE/NAME, and not '{}'", Printable(pod));
  }
  return OkStatus();
}

Status CheckGrouping(const v1::SessionSpec& spec) {
  const std::vector<std::string> keys = {"user", "unit", "container", "pod", "process"};
  for (const std::string& key : spec.by()) {
    if (std::ranges::count(keys, key) == 0) {
      return Invalid("by: '{}' is not one of {}", Printable(key.substr(0, kMaxNameBytes)),
                     fmt::join(keys, ", "));
    }
    if (std::ranges::count(spec.by(), key) > 1) return Invalid("by names '{}' twice", key);
  }
  return OkStatus();
}

Status CheckTarget(const v1::Target& target) {
  const int kinds = !target.pids().empty() + !target.tids().empty() + !target.cgroup().empty() +
                    !target.unit().empty() + !target.container().empty() + !target.pod().empty() +
                    !target.name().empty() + target.all();
  if (kinds > 1) {
    return Invalid(
        "give one kind of target: a command, pids, tids, a name, a cgroup, units, a container, a "
        "pod or all");
  }
  RETURN_IF_ERROR(CheckWorkloadNames(target));
  if (target.pids_size() + target.tids_size() > kMaxIds || target.cpus_size() > 2 * kMaxIds) {
    return Invalid("a target can name up to {} tasks and {} CPUs", kMaxIds, 2 * kMaxIds);
  }
  if (target.from_exec() && target.pids_size() != 1)
    return Invalid("from_exec needs exactly one pid");
  if (const std::string& children = target.children(); !children.empty()) {
    if (children != "future" && children != "all" && children != "none") {
      return Invalid("children must be future, all or none");
    }
    if (target.pids().empty()) return Invalid("children applies only to a target of pids");
  }
  for (const auto* ids : {&target.pids(), &target.tids()}) {
    for (const uint32_t id : *ids) {
      if (id == 0 || id > INT32_MAX) return Invalid("{} is not a process or thread id", id);
    }
  }
  return OkStatus();
}

Status CheckAmounts(const v1::SessionSpec& spec) {
  uint64_t largest = std::max(spec.buffers().size_bytes(), spec.keep_bytes());
  for (const v1::CpuBuffer& buffer : spec.buffers().per_cpu()) {
    if (buffer.size_bytes() == 0)
      return Invalid("the buffer of CPU {} cannot be empty", buffer.cpu());
    largest = std::max(largest, buffer.size_bytes());
  }
  if (largest > kLargestSize) return Invalid("a size cannot be over {}", FormatSize(kLargestSize));
  if (spec.max_overhead_percent() > 100) return Invalid("max_overhead_percent cannot be over 100");
  if (std::max({spec.duration_ns(), spec.keep_ns(), spec.time_to_live_ns(),
                spec.snapshots().min_interval_ns()}) > kMaxTimeNs) {
    return Invalid("a time cannot be over ten years");
  }
  return OkStatus();
}

}  // namespace

Status CheckNoUnknownFields(const google::protobuf::Message& message) {
  const auto& fields = *message.GetReflection();
  if (const auto& unknown = fields.GetUnknownFields(message); !unknown.empty()) {
    return Invalid("{} has a field number {} that this daemon does not know; upgrade the daemon",
                   message.GetDescriptor()->name(), unknown.field(0).number());
  }
  std::vector<const google::protobuf::FieldDescriptor*> set;
  fields.ListFields(message, &set);
  for (const auto* field : set) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      RETURN_IF_ERROR(CheckNoUnknownFields(fields.GetMessage(message, field)));
      continue;
    }
    for (int i = 0; i < fields.FieldSize(message, field); ++i) {
      RETURN_IF_ERROR(CheckNoUnknownFields(fields.GetRepeatedMessage(message, field, i)));
    }
  }
  return OkStatus();
}

Status CheckSessionSpec(const v1::SessionSpec& spec) {
  if (spec.sources().empty() || spec.sources_size() > kMaxSources) {
    return Invalid("a session needs from 1 to {} sources", kMaxSources);
  }
  for (const v1::SourceSpec& source : spec.sources()) {
    if (source.kind_case() == v1::SourceSpec::KIND_NOT_SET) {
      return Invalid("a source needs its kind, such as counters, samples or events");
    }
    if (source.trigger() && spec.name().empty()) {
      return Invalid("a trigger saves snapshots of a detached session; give it a name");
    }
  }
  if (!spec.name().empty()) {
    RETURN_IF_ERROR(CheckName(spec.name()));
  } else if (spec.keep_ns() != 0 || spec.keep_bytes() != 0 || spec.time_to_live_ns() != 0) {
    return Invalid("only a detached session keeps history or has a time to live; give it a name");
  }
  if (spec.paused() && spec.target().from_exec()) {
    return Invalid("a session on a command cannot start paused");
  }
  RETURN_IF_ERROR(CheckTarget(spec.target()));
  RETURN_IF_ERROR(CheckLengths(spec));
  RETURN_IF_ERROR(CheckGrouping(spec));
  return CheckAmounts(spec);
}

bool CoversEveryTask(const v1::Target& target) {
  return target.pids().empty() && target.tids().empty() && target.cgroup().empty() &&
         target.unit().empty() && target.container().empty() && target.pod().empty() &&
         target.name().empty();
}

std::string SourceKindName(const v1::SourceSpec& source) {
  const auto* field = v1::SourceSpec::descriptor()->FindFieldByNumber(source.kind_case());
  return field == nullptr ? "unknown" : field->name();
}

std::string DescribeTarget(const v1::Target& target) {
  std::string text;
  if (!target.command().empty()) {
    text = fmt::format("command {}", fmt::join(target.command(), " "));
  } else if (!target.pids().empty()) {
    text = fmt::format("pid {}", fmt::join(target.pids(), ","));
  } else if (!target.tids().empty()) {
    text = fmt::format("tid {}", fmt::join(target.tids(), ","));
  } else if (!target.cgroup().empty()) {
    text = "cgroup " + target.cgroup();
  } else if (!target.unit().empty()) {
    text = "unit " + target.unit();
  } else if (!target.container().empty()) {
    text = "container " + target.container();
  } else if (!target.pod().empty()) {
    text = "pod " + target.pod();
  } else if (!target.name().empty()) {
    text = "process " + target.name();
  } else {
    text = target.all() || !target.cpus().empty() ? "all tasks" : "none";
  }
  if (!target.cpus().empty()) text += fmt::format(" on CPU {}", fmt::join(target.cpus(), ","));
  return Printable(text);
}

}  // namespace tracerd::inline spec
