#include "daemon/kernel/events/event_decoder.h"

#include <climits>
#include <cstring>

#include "lib/stream/target_side.h"

namespace tracerd::inline kernel_events {
namespace {

constexpr uint32_t kNameSize = 16;
// A field can hold any value at all, so the set of those seen needs a bound of its own.
constexpr size_t kMaxAddresses = 1 << 16;
// FTRACE_TRAMPOLINE_MARKER stands in a stack for a frame of ftrace's own.
constexpr uint64_t kTrampolineMarker = INT_MAX;

}  // namespace

EventDecoder::PlanId EventDecoder::AddEvent(std::string_view name, const EventFormat& format,
                                            std::string_view target_side) {
  const PrintUsage usage = FindPrintUsage(format);
  v1::Schema schema = MakeEventSchema(name, format, usage, options_.stack, options_.user_stack);
  if (!target_side.empty())
    SetProperty(schema.mutable_properties(), kTargetSideProperty, target_side);
  const bool sees_kernel = options_.read_kernel_strings != nullptr;
  Plan plan{.fixed_size = format.fixed_size, .fields = format.fields};
  for (uint32_t i = 0; i < plan.fields.size(); ++i) {
    EventField& field = plan.fields[i];
    field.is_text &= !usage.fields[i].is_binary;
    Step::Kind kind = Step::kSmall;
    if (field.layout != EventField::kInteger) {
      const bool is_name =
          field.layout == EventField::kArray && field.is_text && field.size == kNameSize;
      kind = is_name ? Step::kName : Step::kBytes;
    } else if (sees_kernel && usage.fields[i].needs_symbol) {
      kind = Step::kSymbol;
      needs_symbols_ = true;
    } else if (sees_kernel && usage.fields[i].needs_string) {
      kind = Step::kString;
      needs_strings_ = true;
    } else if (field.size == 8) {
      kind = Step::kWord;
    } else if (field.size == 4) {
      kind = field.is_signed ? Step::kSigned32 : Step::kUnsigned32;
    }
    plan.steps.push_back({kind, field.offset, i});
  }
  AddConstants(usage, schema);
  plan.table = builder_.AddTable(std::move(schema));
  plans_.push_back(std::move(plan));
  return static_cast<PlanId>(plans_.size() - 1);
}

void EventDecoder::AddConstants(const PrintUsage& usage, v1::Schema& schema) {
  timespec tick{};
  if (usage.uses_jiffies && clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0 && tick.tv_nsec > 0) {
    SetProperty(schema.mutable_properties(), "constant.HZ",
                (kSecond + tick.tv_nsec / 2) / tick.tv_nsec);
  }
  for (const std::string& name : usage.constants) {
    if (!btf_) btf_ = KernelBtf::Load().value_or(nullptr);
    if (*btf_ == nullptr) return;
    if (const std::optional<int64_t> value = (*btf_)->FindEnumerator(name)) {
      SetProperty(schema.mutable_properties(), "constant." + name, std::to_string(*value));
    }
  }
}

void EventDecoder::Prepare() {
  btf_.reset();
  if (options_.read_kernel_strings == nullptr) return;
  if (needs_strings_) kernel_strings_ = ParsePrintkFormats(options_.read_kernel_strings());
  // The namer may have to read kallsyms on its first use.
  if (needs_symbols_) namer_.Find(UINT64_MAX);
  if (options_.stack) namer_.PrepareForFrames();
}

void EventDecoder::ForgetOldSegment() {
  segment_ = builder_.segment();
  names_.fill({});
  addresses_.clear();
  stacks_.clear();
}

inline uint32_t EventDecoder::NameId(const char* bytes) {
  const auto words = LoadUnaligned<std::array<uint64_t, 2>>(bytes);
  CachedName& cached = names_[((words[0] ^ (words[1] * 31)) * 0x9e3779b97f4a7c15) >> 58];
  if (cached.bytes[0] != words[0] || cached.bytes[1] != words[1]) [[unlikely]] {
    cached = {words, builder_.String({bytes, strnlen(bytes, kNameSize)})};
  }
  return cached.id;
}

void EventDecoder::DefineAddress(Step::Kind kind, uint64_t address) {
  if (!addresses_.insert(address).second) [[likely]]
    return;
  if (addresses_.size() > kMaxAddresses) addresses_.clear();
  if (const auto found = kernel_strings_.find(address); found != kernel_strings_.end()) {
    builder_.AddKernelString(address, found->second);
  } else if (kind == Step::kSymbol) {
    namer_.AddSymbol(builder_, address);
  }
}

void EventDecoder::Decode(PlanId id, const EventContext& context, std::string_view record) {
  const Plan& plan = plans_[id];
  if (segment_ != builder_.segment()) [[unlikely]]
    ForgetOldSegment();
  if (record.size() < plan.fixed_size) [[unlikely]] {
    padded_.assign(record).resize(plan.fixed_size);
    record = padded_;
  }
  const char* const data = record.data();
  uint64_t* cell = builder_.AddRow(plan.table);
  cell[kTimeField] = context.time_ns;
  cell[kCpuField] = context.cpu;
  cell[kPidField] = context.task.pid();
  cell[kTidField] = context.tid;
  cell[kCommField] = context.task.CommId(builder_);
  cell += kFirstOwnField;
  *cell++ = RecordFlags(data);
  *cell++ = RecordPreemptCount(data);
  if (options_.stack) *cell++ = context.stack;
  if (options_.user_stack) *cell++ = context.user_stack;

  for (const Step& step : plan.steps) {
    const char* const at = data + step.offset;
    // Comparisons, since they predict better than the indirect jump of a switch.
    if (step.kind == Step::kWord) {
      *cell = LoadUnaligned<uint64_t>(at);
    } else if (step.kind <= Step::kUnsigned32) {
      *cell = step.kind == Step::kSigned32 ? int64_t{LoadUnaligned<int32_t>(at)}
                                           : LoadUnaligned<uint32_t>(at);
    } else if (step.kind == Step::kName) {
      *cell = NameId(at);
    } else if (step.kind == Step::kSmall) {
      *cell = plan.fields[step.field].Integer(data);
    } else if (step.kind == Step::kBytes) {
      *cell = builder_.String(plan.fields[step.field].Bytes(record));
    } else {
      *cell = LoadUnaligned<uint64_t>(at);
      DefineAddress(step.kind, *cell);
    }
    ++cell;
  }
}

uint32_t EventDecoder::AddKernelStack(const char* addresses, size_t depth) {
  if (depth == 0) return 0;
  if (segment_ != builder_.segment()) ForgetOldSegment();
  const std::string_view key(addresses, depth * sizeof(uint64_t));
  if (const auto found = stacks_.find(key); found != stacks_.end()) return found->second;
  frames_.clear();
  for (size_t i = 0; i < depth; ++i) {
    const auto address = LoadUnaligned<uint64_t>(addresses + i * sizeof(uint64_t));
    if (address == 0 || address == UINT64_MAX) break;
    if (address != kTrampolineMarker) frames_.push_back(namer_.AddFrame(builder_, address - 1));
  }
  const uint32_t id = builder_.Stack(frames_, v1::Stack::COMPLETE, v1::Stack::KERNEL);
  stacks_.emplace(key, id);
  return id;
}

}  // namespace tracerd::inline kernel_events
