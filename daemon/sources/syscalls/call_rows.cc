#include "daemon/sources/syscalls/call_rows.h"

#include <fcntl.h>

#include "daemon/kernel/syscalls/constants.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::syscalls {
namespace {

constexpr int64_t kMaxErrno = 4095;
// A program can make calls with any number, and each would get a table.
constexpr size_t kMaxTables = size_t{2} * SYSCALL_SLOTS;

enum Field {
  kDuration = kFirstOwnField,
  kState,
  kResult,
  kErrno,
  kError,
  kResultFile,
  kStack,
  kUnread,
  kCut,
  kFirstArgument
};

v1::Field::Type FieldTypeOf(ArgumentType::Form form) {
  switch (form) {
    case ArgumentType::kInt:
    case ArgumentType::kLong:
    case ArgumentType::kFd:
      return v1::Field::SIGNED;
    case ArgumentType::kSize:
    case ArgumentType::kUnsigned:
      return v1::Field::UNSIGNED;
    case ArgumentType::kPointer:
      return v1::Field::ADDRESS;
    default:
      return v1::Field::STRING;
  }
}

ArgumentType KnownTypeOf(const Syscall& call, const SyscallArgument& argument,
                         const CaptureOptions& options) {
  return TypeOf(call, argument, options).value_or(ArgumentType{ArgumentType::kPointer});
}

}  // namespace

std::string NameOf(const Syscall& call, int32_t number) {
  if (!call.name.empty()) return std::string(call.name);
  return number < 0 ? "syscall_unknown" : fmt::format("syscall_{:#x}", number);
}

std::vector<syscall_capture> CapturesFor(const Syscall& call, const CaptureOptions& options) {
  std::vector<syscall_capture> captures;
  for (const SyscallArgument& argument : call.arguments) {
    std::ranges::copy(KnownTypeOf(call, argument, options).captures, std::back_inserter(captures));
  }
  if (call.result_type == "fd")
    captures.push_back({CAPTURE_FILE, CAPTURE_ON_SUCCESS, SYSCALL_RESULT});
  return captures;
}

const CallRows::Table& CallRows::TableFor(const SyscallRecord& record) {
  const Syscall& call = *record.call;
  std::pair key(call.slot, call.name.empty() ? record.number : 0);
  if (tables_.size() >= kMaxTables && call.name.empty() && !tables_.contains(key)) key.second = -1;
  const auto [entry, is_new] = tables_.try_emplace(key);
  Table& table = entry->second;
  if (!is_new) return table;

  v1::Schema schema = MakeTaskSchema(kSyscallType, NameOf(call, key.second), {});
  for (const FieldSpec& field : {FieldSpec{"duration_ns"},
                                 {"state"},
                                 {"result", v1::Field::SIGNED},
                                 {"errno", v1::Field::STRING},
                                 {"error", v1::Field::STRING},
                                 {"result_file", v1::Field::STRING},
                                 {"stack", v1::Field::STACK},
                                 {"unread"},
                                 {"cut"}}) {
    AddField(schema, field, /*context=*/true);
  }
  if (call.result_type == "pointer" || call.result_type == "mode") {
    SetProperty(schema.mutable_properties(), kResultProperty, call.result_type);
  }
  for (const SyscallArgument& argument : call.arguments) {
    const auto form = table.types.emplace_back(KnownTypeOf(call, argument, options_)).form;
    v1::Field& field = AddField(schema, {argument.name, FieldTypeOf(form)});
    if (form == ArgumentType::kString) field.set_c_type(std::string(kStringArgument));
    if (form == ArgumentType::kStrings) field.set_c_type(std::string(kStringsArgument));
    if (form == ArgumentType::kFd || form == ArgumentType::kDirectoryFd) {
      AddField(schema, {fmt::format("{}.file", argument.name), v1::Field::STRING}, true);
    }
  }
  table.id = builder_.AddTable(std::move(schema));
  return table;
}

uint32_t CallRows::FileOf(const SyscallRecord& record, uint8_t place) {
  const Captured* file = record.Find(CAPTURE_FILE, place);
  return file == nullptr ? 0 : builder_.String(file->bytes);
}

uint64_t* CallRows::WriteArgument(const ArgumentType& type, const Argument& argument,
                                  uint64_t* cell) {
  const uint64_t value = argument.value();
  const int64_t as_int = static_cast<int32_t>(value);
  text_.clear();
  switch (type.form) {
    case ArgumentType::kInt:
      *cell = as_int;
      break;
    case ArgumentType::kUnsigned:
      *cell = static_cast<uint32_t>(value);
      break;
    case ArgumentType::kFd:
      *cell = as_int;
      *++cell = FileOf(argument.record, argument.declared.place);
      break;
    case ArgumentType::kDirectoryFd:
      *cell = builder_.String(as_int == AT_FDCWD ? "AT_FDCWD" : std::to_string(as_int));
      *++cell = FileOf(argument.record, argument.declared.place);
      break;
    case ArgumentType::kText:
      type.append(text_, argument);
      *cell = builder_.String(text_);
      break;
    default:
      *cell = value;
  }
  return cell + 1;
}

void CallRows::Write(const SyscallRecord& record, SyscallState state, uint32_t stack) {
  const Table& table = TableFor(record);
  const PerfSample& sample = record.sample;
  if (task_.comm() != record.comm) task_ = Task(0, std::string(record.comm));
  uint64_t* const row = builder_.AddRow(table.id);
  row[kTimeField] = sample.time_ns;
  row[kCpuField] = sample.cpu;
  row[kPidField] = sample.pid;
  row[kTidField] = sample.tid;
  row[kCommField] = task_.CommId(builder_);
  const bool is_timed = record.entry_ns != 0 && state != kSyscallNeverReturned;
  row[kDuration] = is_timed ? sample.time_ns - record.entry_ns : kUnknownDuration;
  row[kState] = state;
  row[kResult] = record.result;
  row[kErrno] = row[kError] = row[kUnread] = row[kCut] = 0;
  if (record.result < 0 && record.result >= -kMaxErrno) {
    const ErrorName error = NameOfError(static_cast<int>(-record.result));
    row[kErrno] = builder_.String(error.name);
    row[kError] = builder_.String(error.description);
  }
  row[kResultFile] = FileOf(record, SYSCALL_RESULT);
  row[kStack] = stack;

  uint64_t* cell = row + kFirstArgument;
  for (size_t i = 0; i < table.types.size(); ++i) {
    const ArgumentType& type = table.types[i];
    const Argument argument{record, record.call->arguments[i]};
    if (type.form != ArgumentType::kString && type.form != ArgumentType::kStrings) {
      cell = WriteArgument(type, argument, cell);
      continue;
    }
    const Captured* piece = argument.Find(static_cast<syscall_capture_kind>(type.captures[0].kind));
    if (piece == nullptr) {
      text_.clear();
      AppendPointer(text_, argument.value());
    }
    *cell++ = builder_.String(piece != nullptr ? piece->bytes : text_);
    row[kUnread] |= uint64_t{piece == nullptr} << i;
    row[kCut] |= uint64_t{piece != nullptr && piece->is_cut()} << i;
  }
}

}  // namespace tracerd::sources::syscalls
