#include "lib/perfdata/perf_run.h"

#include "lib/perf/generic_events.h"
#include "lib/perfdata/byte_reader.h"
#include "lib/tracefmt/event_schema.h"

namespace tracerd::inline perfdata {
namespace {

constexpr size_t kMaxNameBytes = 1024;
constexpr size_t kMaxCommandWords = 256;
constexpr size_t kMaxBuildIds = 1 << 20;
constexpr std::string_view kTracingMagic = "\x17\x08\x44tracing";
// PERF_RECORD_MISC_BUILD_ID_SIZE: the byte after the id's 20 gives its size.
constexpr uint16_t kHasBuildIdSize = 1 << 15;

std::string Name(std::string_view bytes) { return Printable(bytes.substr(0, kMaxNameBytes)); }

// Before Linux 5.10 perf padded the ids of 8 and 16 bytes with zeros, and gave no size.
std::string_view BuildIdIn(std::string_view field, bool has_size) {
  const std::string_view padded = field.substr(0, kBuildIdRoom);
  const size_t used = padded.find_last_not_of('\0') + 1;
  if (used == 0) return {};
  if (has_size) return padded.substr(0, LoadAt<uint8_t>(field, kBuildIdRoom));
  return padded.substr(0, used <= 8 ? 8 : used <= 16 ? 16 : kBuildIdRoom);
}

void ReadEventNames(ByteReader& in, PerfRun& run) {
  const uint32_t count = in.U32();
  const uint32_t attr_bytes = in.U32();
  for (uint32_t index = 0; index < count && index < run.events.size() && !in.overran(); ++index) {
    in.Bytes(attr_bytes);
    const uint64_t ids = in.U32();
    run.events[index].given_name = Name(in.SizedText());
    in.Bytes(ids * sizeof(uint64_t));
  }
}

}  // namespace

Status PerfRun::AddEvent(std::string_view attr, std::string_view ids) {
  if (attr.size() < PERF_ATTR_SIZE_VER0) return Corrupt("an event's description is too short");
  if (events.size() == kMaxEvents) return Exhausted("it has over {} events", kMaxEvents);
  if (events_by_id_.size() + ids.size() / sizeof(uint64_t) > kMaxIds) {
    return Exhausted("its events have over {} ids", kMaxIds);
  }
  for (ByteReader in(ids); !in.rest().empty();) events_by_id_[in.U64()] = events.size();
  attr.copy(reinterpret_cast<char*>(&events.emplace_back().attr), sizeof(perf_event_attr));
  return OkStatus();
}

Status PerfRun::AddFeature(PerfFeature feature, std::string_view bytes) {
  ByteReader in(bytes);
  switch (feature) {
    case PerfFeature::kTracingData:
      return AddTracingData(bytes);
    case PerfFeature::kBuildIds:
      return AddBuildIds(bytes);
    case PerfFeature::kStat:
      return Unsupported("it holds counts from `perf stat record`; `perf stat report` shows them");
    case PerfFeature::kHostName:
      host_name = Name(in.SizedText());
      break;
    case PerfFeature::kKernelRelease:
      kernel_release = Name(in.SizedText());
      break;
    case PerfFeature::kPerfVersion:
      perf_version = Name(in.SizedText());
      break;
    case PerfFeature::kArchitecture:
      architecture = Name(in.SizedText());
      break;
    case PerfFeature::kCpus:
      cpus = in.U32();
      break;
    case PerfFeature::kCommandLine:
      command_line.resize(std::min<size_t>(in.U32(), kMaxCommandWords));
      for (std::string& word : command_line) word = Name(in.SizedText());
      break;
    case PerfFeature::kEventNames:
      ReadEventNames(in, *this);
      break;
    case PerfFeature::kSampleTimes:
      first_sample_ns = in.U64();
      last_sample_ns = in.U64();
      break;
    case PerfFeature::kClock: {
      // A version and the clock's id, then one moment by the wall clock and by that clock.
      in.U64();
      const uint64_t wall_ns = in.U64();
      wall_offset_ns = static_cast<int64_t>(wall_ns - in.U64());
      break;
    }
    default:
      break;
  }
  return in.overran() ? Corrupt("a section is too short") : OkStatus();
}

Status PerfRun::AddBuildIds(std::string_view records) {
  for (ByteReader all(records); !all.rest().empty();) {
    const auto header = LoadAt<perf_event_header>(all.rest(), 0);
    ByteReader in(all.Bytes(header.size));
    in.Bytes(sizeof(header) + sizeof(pid_t));
    const std::string_view field = in.Bytes(kBuildIdRoom + 4);
    if (in.overran()) return Corrupt("a build id's record is too short");
    if (build_ids_by_path_.size() == kMaxBuildIds) {
      return Exhausted("it has over {} build ids", kMaxBuildIds);
    }
    const int mode = header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER) continue;
    build_ids_by_path_[std::string(TextAt(in.rest(), 0))] =
        BuildIdIn(field, (header.misc & kHasBuildIdSize) != 0);
  }
  return OkStatus();
}

// The start of a trace.dat, as tracing_data_get in tools/perf/util/trace-event-info.c writes it.
Status PerfRun::AddTracingData(std::string_view bytes) {
  ByteReader in(bytes);
  if (in.Bytes(kTracingMagic.size()) != kTracingMagic) return Corrupt("the formats are damaged");
  // The version; then the byte order, the size of a long and that of a page.
  in.Text();
  in.Bytes(6);
  // header_page and header_event describe ftrace's ring, which perf does not use.
  for (int i = 0; i < 2; ++i) {
    in.Text();
    in.Bytes(in.U64());
  }
  size_t formats = 0;
  const auto add_formats = [&](std::string_view system) {
    for (uint32_t left = in.U32(); left > 0 && !in.overran() && ++formats <= kMaxEvents; --left) {
      StatusOr<EventFormat> format = ParseEventFormat(in.Bytes(in.U64()));
      if (!format.ok()) continue;
      RecordedTracepoint& tracepoint = tracepoints_by_id_[format->id];
      tracepoint.name = Name(system) + ":" + Name(format->name);
      tracepoint.format = *std::move(format);
    }
  };
  add_formats("ftrace");
  for (uint32_t left = in.U32(); left > 0 && !in.overran(); --left) add_formats(in.Text());
  if (std::max(formats, tracepoints_by_id_.size()) > kMaxEvents) {
    return Exhausted("it has over {} formats", kMaxEvents);
  }
  // The room for kallsyms, which perf leaves empty.
  in.Bytes(in.U32());
  kernel_strings = ParsePrintkFormats(in.Bytes(in.U32()));
  return in.overran() ? Corrupt("the formats are damaged") : OkStatus();
}

void PerfRun::NameEvent(uint64_t id, std::string_view name) {
  if (const auto index = EventWithId(id)) events[*index].given_name = Name(name);
}

std::optional<uint32_t> PerfRun::EventWithId(uint64_t id) const {
  const auto found = events_by_id_.find(id);
  return found != events_by_id_.end() ? std::optional(found->second) : std::nullopt;
}

std::string PerfRun::NameOf(const RecordedEvent& event) const {
  if (!event.given_name.empty()) return event.given_name;
  if (const RecordedTracepoint* tracepoint = TracepointOf(event)) return tracepoint->name;
  const perf_event_attr& attr = event.attr;
  for (const GenericEvent& generic : GenericEvents()) {
    if (generic.type == attr.type && generic.config == attr.config) return generic.name;
  }
  if (attr.type == PERF_TYPE_TRACEPOINT) return fmt::format("tracepoint:{}", attr.config);
  return fmt::format("pmu{}/config={:#x}/", attr.type, attr.config);
}

const RecordedTracepoint* PerfRun::TracepointOf(const RecordedEvent& event) const {
  const auto found = tracepoints_by_id_.find(event.attr.config);
  const bool is_known =
      event.attr.type == PERF_TYPE_TRACEPOINT && found != tracepoints_by_id_.end();
  return is_known ? &found->second : nullptr;
}

std::string PerfRun::BuildIdOf(std::string_view path) const {
  const auto found = build_ids_by_path_.find(path);
  return found != build_ids_by_path_.end() ? found->second : "";
}

}  // namespace tracerd::inline perfdata
