#include "daemon/kernel/events/syscall_events.h"

#include "daemon/host/cpus.h"
#include "daemon/host/proc.h"
#include "daemon/tasks/target_processes.h"
#include "lib/stream/schema.h"
#include "lib/tracefmt/user_text.h"

namespace tracerd::inline kernel_events {
namespace {

constexpr std::string_view kEntryPrefix = "sys_enter_";
constexpr std::string_view kExitPrefix = "sys_exit_";
// The kernel takes tens of milliseconds to release each tracepoint that perf has used.
constexpr size_t kMaxPerfTracepoints = 4;
constexpr size_t kMaxPerfFds = 1024;
// The default of the kernel's syscall_user_buf_size.
constexpr uint16_t kMaxDataBytes = 63;

bool IsEntry(const SelectedEvent& event) {
  return event.tracepoint.event.starts_with(kEntryPrefix);
}

// Null for any other event.
const Syscall* CallOf(const SelectedEvent& event) {
  if (!event.tracepoint.is_syscall()) return nullptr;
  const std::string_view name = event.tracepoint.event;
  return SyscallOfTracepoint(name.substr((IsEntry(event) ? kEntryPrefix : kExitPrefix).size()));
}

// The fields of an entry that hold its registers.
std::vector<const EventField*> ArgumentFields(const EventFormat& format) {
  std::vector<const EventField*> fields;
  for (const EventField& field : format.fields) {
    if (field.layout == EventField::kInteger && field.size == 8) fields.push_back(&field);
  }
  return fields;
}

// Gives the format the fields for paths that it has from Linux 6.19 on.
Status AddPathFields(const Syscall& call, EventFormat& format) {
  std::string lines;
  uint32_t offset = format.fixed_size;
  const std::vector<const EventField*> fields = ArgumentFields(format);
  for (const SyscallArgument& argument : call.arguments) {
    if (!argument.is_path() || argument.place >= fields.size()) continue;
    const std::string name = UserTextField(fields[argument.place]->name);
    if (format.Find(name) != nullptr) continue;
    lines += fmt::format("\tfield:__data_loc char[] {};\toffset:{};\tsize:4;\tsigned:0;\n", name,
                         std::exchange(offset, offset + 4));
  }
  std::string text = format.text;
  text.insert(std::min(text.rfind("\nprint fmt: "), text.size()), lines);
  ASSIGN_OR_RETURN(format, ParseEventFormat(text));
  return OkStatus();
}

// The argument of `call` that holds what the native call has in that register.
std::optional<SyscallArgument> FindCounterpart(const Syscall& native, size_t place,
                                               const Syscall& call) {
  if (place >= SYSCALL_ARGUMENTS) return std::nullopt;
  if (!call.is_32_bit) return SyscallArgument{.place = static_cast<uint8_t>(place)};
  if (place >= native.arguments.size()) return std::nullopt;
  const auto found =
      std::ranges::find(call.arguments, native.arguments[place].name, &SyscallArgument::name);
  return found == call.arguments.end() ? std::nullopt : std::optional(*found);
}

std::vector<pid_t> ThreadsOf(const SourceContext& context) {
  if (context.target.kind == Target::kThreads) return context.target.ids;
  std::vector<pid_t> threads;
  for (const pid_t pid : ListTargetProcesses(context.caller, context.target)) {
    std::ranges::copy(ListThreads(pid), std::back_inserter(threads));
  }
  return threads;
}

bool PerfWouldCostMuch(const SourceContext& context, size_t tracepoints) {
  const size_t places = context.target.per_task() ? ThreadsOf(context).size() : 1;
  return tracepoints > kMaxPerfTracepoints ||
         places * PresentCpus().size() * tracepoints > kMaxPerfFds;
}

template <typename Integer>
void Store(std::string& record, size_t offset, Integer value) {
  std::memcpy(record.data() + offset, &value, sizeof(value));
}

}  // namespace

StatusOr<std::unique_ptr<SyscallEvents>> SyscallEvents::Open(const SourceContext& context,
                                                             const TraceOptions& options,
                                                             Others others,
                                                             std::vector<SelectedEvent>& events) {
  const size_t tracepoints = std::ranges::count_if(
      events, [](const SelectedEvent& event) { return event.tracepoint.is_syscall(); });
  if (tracepoints == 0) return nullptr;
  const bool serves_all = others == kPerf && PerfWouldCostMuch(context, tracepoints);
  std::unique_ptr<SyscallEvents> served(new SyscallEvents);
  SyscallRequest request{.stacks = options.userstacktrace, .is_sparse = true};
  std::vector<SelectedEvent> changed = events;
  for (SelectedEvent& event : changed) {
    const Syscall* call = CallOf(event);
    // Some filters only the kernel can evaluate.
    if (call == nullptr || !Filter::Parse(event.filter, event.format).ok()) continue;
    const bool has_path =
        IsEntry(event) && std::ranges::any_of(call->arguments, &SyscallArgument::is_path);
    // Only tracefs gives a call's kernel stack: perf starts from the user's registers.
    event.by_bpf = serves_all || (has_path && !(others == kTracefs && options.stacktrace));
    if (event.by_bpf && has_path) RETURN_IF_ERROR(AddPathFields(*call, event.format));
    request.is_sparse &= !event.by_bpf;
    served->AddRoutes(event, *call, request);
  }
  if (std::ranges::none_of(request.plans, &syscall_plan::actions)) return nullptr;
  const size_t whole = std::ranges::count_if(changed, &SelectedEvent::by_bpf);
  request.leaves_notes_to_others = whole < changed.size() || options.userstacktrace;

  StatusOr<std::unique_ptr<SyscallReader>> reader =
      SyscallReader::Open(context, std::move(request));
  if (!reader.ok()) {
    *context.grant.add_notes() = MakeNote(
        "tracepoints_only",
        fmt::format("the calls of 32-bit programs are missing, and paths are as the kernel's "
                    "tracepoints give them: {}",
                    MessageOf(reader.status())));
    return nullptr;
  }
  served->reader_ = *std::move(reader);
  events = std::move(changed);
  if (!options.event_fork && context.target.per_task()) {
    const std::vector<pid_t> threads = ThreadsOf(context);
    served->threads_.emplace(threads.begin(), threads.end());
  }
  if (whole != 0) SetProperty(context.grant.mutable_properties(), "events_by_bpf", whole);
  if (whole == events.size() && others == kPerf) {
    SetProperty(context.grant.mutable_properties(), "buffer_bytes",
                served->reader_->programs().ring_bytes());
  }
  return served;
}

SyscallEvents::Route SyscallEvents::MakeRoute(const EventFormat& format, const Syscall& native,
                                              const Syscall& call) {
  Route route{.type = static_cast<uint16_t>(format.id),
              .native_number = native.slot,
              .fixed_size = format.fixed_size};
  if (const EventField* number = format.Find("__syscall_nr")) route.number_offset = number->offset;
  if (format.name.starts_with(kExitPrefix)) {
    if (const EventField* result = format.Find("ret")) route.result_offset = result->offset;
    return route;
  }
  const std::vector<const EventField*> fields = ArgumentFields(format);
  for (size_t i = 0; i < fields.size(); ++i) {
    const std::optional<SyscallArgument> argument = FindCounterpart(native, i, call);
    if (!argument) continue;
    route.values.push_back({fields[i]->offset, *argument});
    const EventField* text = format.Find(UserTextField(fields[i]->name));
    if (text == nullptr) continue;
    syscall_capture capture{
        .kind = CAPTURE_STRING, .argument = argument->place, .limit = SYSCALL_MAX_CAPTURE_BYTES};
    if (format.print_format.find("__print_dynamic_array(" + text->name) != std::string::npos) {
      // In each such call the next argument is the size.
      capture = {CAPTURE_ARRAY,
                 CAPTURE_AT_EXIT,
                 argument->place,
                 static_cast<uint8_t>(argument->place + 1),
                 1,
                 kMaxDataBytes};
    }
    route.texts.push_back({text->offset, capture});
  }
  return route;
}

void SyscallEvents::AddRoutes(const SelectedEvent& event, const Syscall& native,
                              SyscallRequest& request) {
  for (const Syscall& call : AllSyscalls()) {
    if (call.native_name != native.name || !(call.is_32_bit || event.by_bpf)) continue;
    auto route = std::make_unique<Route>(MakeRoute(event.format, native, call));
    route->filter = Filter::Parse(event.filter, event.format).value_or(Filter());
    has_filters_ |= !route->filter.tests().empty();
    request.Add(call, IsEntry(event) ? SYSCALL_SEND_ENTRY : SYSCALL_SEND_EXIT);
    for (const Route::Text& text : route->texts) request.Add(call, 0, {&text.capture, 1});
    routes_[call.slot][IsEntry(event) ? 0 : 1] = std::move(route);
  }
}

void SyscallEvents::MakeRecord(const Route& route, const SyscallRecord& record) {
  raw_.assign(std::max<size_t>(route.fixed_size, kRecordHeaderSize), '\0');
  Store(raw_, 0, route.type);
  Store(raw_, 4, record.sample.tid);
  if (route.number_offset) Store(raw_, *route.number_offset, route.native_number);
  if (route.result_offset) Store(raw_, *route.result_offset, record.result);
  for (const auto& [offset, argument] : route.values) {
    Store(raw_, offset, record.call->Value(argument, record.arguments.data()));
  }
  for (const auto& [offset, capture] : route.texts) {
    const Captured* piece =
        record.Find(static_cast<syscall_capture_kind>(capture.kind), capture.argument);
    if (piece == nullptr) continue;
    Store(raw_, offset, static_cast<uint32_t>(piece->bytes.size() << 16 | raw_.size()));
    raw_ += piece->bytes;
  }
}

void SyscallEvents::OnSyscall(const SyscallRecord& record) {
  if (record.kind == SyscallRecord::kDetached) return;
  const Route* route = routes_[record.call->slot][record.kind == SyscallRecord::kExit].get();
  if (route == nullptr || (threads_ && !threads_->contains(record.sample.tid))) return;
  MakeRecord(*route, record);
  if (!route->filter.Matches(raw_, record.sample.cpu, record.comm)) {
    ++filtered_out_;
    return;
  }
  if (task_.pid() != record.sample.pid || task_.comm() != record.comm) {
    task_ = Task(record.sample.pid, std::string(record.comm));
  }
  PerfSample sample = record.sample;
  sample.raw = raw_;
  sink_->OnSyscallEvent(sample, task_);
}

void SyscallEvents::OnSyscallsLost(std::optional<uint64_t> count, uint64_t time_ns) {
  sink_->OnSyscallsLost(count, time_ns);
  if (count && has_filters_ && !std::exchange(noted_unfiltered_loss_, true)) {
    OnNote(kLossBeforeFilterCode, kLossBeforeFilterText);
  }
}

}  // namespace tracerd::inline kernel_events
