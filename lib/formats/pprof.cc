#include "lib/formats/pprof.h"

#include <zlib.h>

#include <algorithm>
#include <functional>

#include "lib/analysis/distinct_names.h"
#include "lib/formats/gmon.h"
#include "lib/formats/proto_writer.h"
#include "lib/stream/wait_rows.h"

namespace tracerd::inline formats {
namespace {

// The field numbers of pprof's messages.
namespace profile_field {
enum : uint32_t {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kString = 6,
  kTimeNanos = 9,
  kDurationNanos = 10,
  kPeriodType = 11,
  kPeriod = 12,
  kComment = 13,
  kDefaultSampleType = 14,
};
}
namespace value_type_field {
enum : uint32_t { kType = 1, kUnit };
}
namespace sample_field {
enum : uint32_t { kLocationId = 1, kValue, kLabel };
}
namespace label_field {
enum : uint32_t { kKey = 1, kText, kNumber };
}
namespace mapping_field {
enum : uint32_t {
  kId = 1,
  kMemoryLimit = 3,
  kFilename = 5,
  kBuildId,
  kHasFunctions,
  kHasFilenames,
  kHasLineNumbers,
  kHasInlineFrames,
};
}
namespace location_field {
enum : uint32_t { kId = 1, kMappingId, kAddress, kLine };
}
namespace line_field {
enum : uint32_t { kFunctionId = 1, kLine };
}
namespace function_field {
enum : uint32_t { kId = 1, kName, kSystemName, kFilename };
}

StatusOr<std::string> Gzip(std::string_view bytes) {
  constexpr int kGzipHeader = 16;
  constexpr int kMemoryLevel = 8;
  if (bytes.size() > INT32_MAX) return Exhausted("the profile is over pprof's limit of 2 GiB");
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + kGzipHeader, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    return Exhausted("no memory to compress the profile");
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  const int result = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (result != Z_STREAM_END) return Failed("cannot compress the profile: zlib error {}", result);
  return packed;
}

// Pyroscope puts a type's name in its queries, and refuses one with a "-".
std::string IdentifierOf(std::string name) {
  std::ranges::replace_if(name, std::not_fn(IsWordCharacter), '_');
  return name.empty() || std::isdigit(name.front()) != 0 ? "_" + name : name;
}

// Without samples a profile does not know its unit, so the event's name must tell.
bool IsTime(const Profile& profile) {
  if (!profile.entries.empty()) return profile.has_time();
  const auto mentions = [&](std::string_view word) {
    return profile.event.find(word) != std::string::npos;
  };
  return profile.off_cpu || profile.event.empty() || mentions("clock") ||
         (mentions("cycles") && profile.period == 0);
}

class PprofEncoder {
 public:
  PprofEncoder(std::span<const Profile> profiles, Inlining inlining)
      : profiles_(profiles),
        table_(*profiles.front().table),
        names_(table_),
        inlining_(inlining),
        location_ids_(table_.frames()) {
    String("");
  }

  const std::string& Encode() {
    AddValueTypes();
    // pprof takes the first mapping for the main program.
    if (const std::optional<ModuleId> main = MainImage(profiles_.front())) MappingOf(*main);
    for (const Profile& profile : profiles_) {
      for (const Profile::Entry& entry : profile.entries) AddSample(profile, entry);
      message_.Number(profile_field::kComment, String(profile.Describe()));
      for (const std::string& caveat : profile.Caveats()) {
        message_.Number(profile_field::kComment, String(caveat));
      }
    }
    for (size_t i = 0; i < mappings_.size(); ++i) AddMapping(i + 1, mappings_[i]);
    message_.Number(profile_field::kTimeNanos, profiles_.front().wall_start_ns);
    message_.Number(profile_field::kDurationNanos, profiles_.front().duration_ns);
    return message_.bytes();
  }

 private:
  // A value of each sample, after its count.
  struct Column {
    uint64_t ValueOf(const Profile& profile, const Cost& cost) const {
      if (profile.event != event) return 0;
      return is_time ? profile.TimeNs(cost).value_or(0) : cost.weight;
    }

    std::string name;
    std::string event;
    bool is_time = false;
  };
  struct Mapping {
    ModuleId module = 0;
    uint64_t limit = 1;
    bool has_lines = false;
  };

  uint64_t String(std::string_view bytes) {
    if (const auto found = strings_.find(bytes); found != strings_.end()) return found->second;
    message_.Bytes(profile_field::kString, Printable(bytes));
    return strings_.emplace(bytes, strings_.size()).first->second;
  }

  ProtoWriter ValueType(std::string_view type, std::string_view unit) {
    ProtoWriter value_type;
    value_type.Number(value_type_field::kType, String(type));
    return value_type.Number(value_type_field::kUnit, String(unit));
  }
  ProtoWriter ValueType(const Column& column) {
    return ValueType(column.name, column.is_time ? "nanoseconds" : "count");
  }

  // "cpu" is pprof's name for time on CPU, whatever event measured it. Only one event can have it,
  // since the times of two would be counted twice.
  void AddColumn(const Profile& profile, bool is_time) {
    const auto is_taken = [&](std::string_view name) {
      return name == "samples" || std::ranges::count(columns_, name, &Column::name) != 0;
    };
    std::string name = IdentifierOf(profile.event);
    if (is_time && !is_taken("cpu")) name = "cpu";
    if (profile.off_cpu) name = profile.event == kWallEvent ? "wall" : "off_cpu";
    while (is_taken(name)) name += '_';
    columns_.push_back({name, profile.event, is_time});
  }

  void AddValueTypes() {
    for (const Profile& profile : profiles_) {
      if (std::ranges::count(columns_, profile.event, &Column::event) != 0) continue;
      if (IsTime(profile)) AddColumn(profile, true);
      // Cycles are given both as time and as they were counted.
      if (!IsTime(profile) || (profile.has_time() && !profile.weight_is_ns))
        AddColumn(profile, false);
    }
    message_.Message(profile_field::kSampleType, ValueType("samples", "count"));
    for (const Column& column : columns_)
      message_.Message(profile_field::kSampleType, ValueType(column));
    const Profile& first = profiles_.front();
    const Column& main = columns_.front();
    message_.Number(profile_field::kDefaultSampleType, String(main.name));
    message_.Message(profile_field::kPeriodType, ValueType(main));
    message_.Number(profile_field::kPeriod,
                    main.ValueOf(first, first.total) / std::max<uint64_t>(first.total.samples, 1));
  }

  void AddSample(const Profile& profile, const Profile::Entry& entry) {
    std::vector<uint64_t> locations;
    for (const FrameId frame : table_.stack(entry.stack).frames) {
      if (location_ids_[frame] == 0) AddLocation(frame);
      locations.push_back(location_ids_[frame]);
    }
    std::vector<uint64_t> values = {entry.cost.samples};
    for (const Column& column : columns_) values.push_back(column.ValueOf(profile, entry.cost));

    ProtoWriter sample;
    sample.Packed(sample_field::kLocationId, locations).Packed(sample_field::kValue, values);
    const auto label = [&](std::string_view key, uint32_t field, uint64_t value) {
      if (value == 0) return;
      sample.Message(sample_field::kLabel,
                     ProtoWriter().Number(label_field::kKey, String(key)).Number(field, value));
    };
    const Profile::Task& task = profile.tasks[entry.task];
    label("host", label_field::kText, String(profile.host.empty() ? task.host : profile.host));
    label("comm", label_field::kText, String(task.comm));
    label("user", label_field::kText, String(task.labels.user()));
    label("unit", label_field::kText, String(task.labels.unit()));
    label("container", label_field::kText, String(task.labels.container()));
    label("image", label_field::kText, String(task.labels.image()));
    label("namespace", label_field::kText, String(task.labels.pod_namespace()));
    label("pod", label_field::kText, String(task.labels.pod()));
    label("pid", label_field::kNumber, task.pid);
    label("tid", label_field::kNumber, task.tid);
    message_.Message(profile_field::kSample, sample);
  }

  void AddLocation(FrameId id) {
    // Parca takes an id for a position in the list.
    location_ids_[id] = ++locations_;
    const FrameTable::Frame& frame = table_.frame(id);
    const uint64_t mapping_id = MappingOf(frame.module);
    Mapping& mapping = mappings_[mapping_id - 1];
    mapping.limit = std::max(mapping.limit, frame.address + 1);
    ProtoWriter location;
    location.Number(location_field::kId, locations_).Number(location_field::kMappingId, mapping_id);
    location.Number(location_field::kAddress, frame.address);
    const size_t shown = inlining_ == Inlining::kShow ? frame.locations.size() : 1;
    for (const FrameTable::Location& source : std::span(frame.locations).last(shown)) {
      mapping.has_lines |= source.line != 0;
      ProtoWriter line;
      line.Number(line_field::kFunctionId, FunctionOf(source));
      location.Message(location_field::kLine, line.Number(line_field::kLine, source.line));
    }
    message_.Message(profile_field::kLocation, location);
  }

  // A line has no file of its own in pprof: it is in its function's.
  uint64_t FunctionOf(const FrameTable::Location& source) {
    const auto [entry, is_new] =
        function_ids_.try_emplace({source.function, source.file}, function_ids_.size() + 1);
    if (!is_new) return entry->second;
    const FrameTable::Function& known = table_.function(source.function);
    ProtoWriter function;
    function.Number(function_field::kId, entry->second);
    function.Number(function_field::kName, String(names_.Of(table_, source.function)));
    // Given the same text as both names, pprof would cut what is in brackets out of it.
    function.Number(function_field::kSystemName, String(known.raw_name));
    function.Number(function_field::kFilename, String(table_.file(source.file)));
    message_.Message(profile_field::kFunction, function);
    return entry->second;
  }

  uint64_t MappingOf(ModuleId module) {
    const auto [entry, is_new] = mapping_ids_.try_emplace(module, mappings_.size() + 1);
    if (is_new) mappings_.push_back({.module = module});
    return entry->second;
  }

  // Addresses are ELF addresses, as if every file were loaded at 0.
  void AddMapping(uint64_t id, const Mapping& known) {
    const v1::Module& module = table_.module(known.module);
    ProtoWriter mapping;
    mapping.Number(mapping_field::kId, id).Number(mapping_field::kMemoryLimit, known.limit);
    mapping.Number(mapping_field::kFilename, String(module.path()));
    mapping.Number(mapping_field::kBuildId, String(HexBytes(module.build_id())));
    mapping.Number(mapping_field::kHasFunctions, true);
    mapping.Number(mapping_field::kHasFilenames, known.has_lines);
    mapping.Number(mapping_field::kHasLineNumbers, known.has_lines);
    mapping.Number(mapping_field::kHasInlineFrames, known.has_lines);
    message_.Message(profile_field::kMapping, mapping);
  }

  std::span<const Profile> profiles_;
  const FrameTable& table_;
  // pprof adds up the functions of one name, whatever their files.
  const DistinctNames names_;
  Inlining inlining_;
  ProtoWriter message_;
  StringMap<uint64_t> strings_;
  std::vector<Column> columns_;
  // For each frame; 0 until a sample has it.
  std::vector<uint64_t> location_ids_;
  uint64_t locations_ = 0;
  std::vector<Mapping> mappings_;
  absl::flat_hash_map<ModuleId, uint64_t> mapping_ids_;
  absl::flat_hash_map<std::pair<FunctionId, FileId>, uint64_t> function_ids_;
};

}  // namespace

StatusOr<std::string> EncodePprof(std::span<const Profile> profiles, Inlining inlining) {
  return Gzip(PprofEncoder(profiles, inlining).Encode());
}

}  // namespace tracerd::inline formats
