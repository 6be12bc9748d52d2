#include "lib/perfdata/perf_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/perfdata/byte_reader.h"

namespace tracerd::inline perfdata {
namespace {

constexpr std::string_view kMagic = "PERFILE2";
constexpr std::string_view kBigEndianMagic = "2ELIFREP";
constexpr std::string_view kFirstVersionMagic = "PERFFILE";
constexpr uint64_t kPipeHeaderBytes = 16;
constexpr uint64_t kMaxSectionBytes = 64 * kMiB;
constexpr uint64_t kMaxAttrBytes = 4096;
constexpr size_t kMaxParts = 1024;
// Past this the oldest record is given although an older one may yet come.
constexpr size_t kMaxHeldBytes = 512 * kMiB;
constexpr size_t kCommBytes = 16;
// PERF_EVENT_UPDATE__NAME.
constexpr uint64_t kNameUpdate = 2;

constexpr uint64_t kFieldsBeforeTime = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;
constexpr uint64_t kFieldsAfterId = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;

// A sample has its time and its event's id near its start. Any other record has them at its end,
// if the event asks for that.
class CommonFields {
 public:
  CommonFields(std::string_view record, const perf_event_attr& attr)
      : record_(record),
        is_sample_(LoadAt<uint32_t>(record, 0) == PERF_RECORD_SAMPLE),
        type_(is_sample_ || attr.sample_id_all ? attr.sample_type : 0) {}

  uint64_t id() const {
    if (type_ & PERF_SAMPLE_IDENTIFIER) return Word(0, 0);
    if (!(type_ & PERF_SAMPLE_ID)) return 0;
    return Word(kFieldsBeforeTime | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR, kFieldsAfterId);
  }
  uint64_t time_ns() const {
    if (!(type_ & PERF_SAMPLE_TIME)) return 0;
    const uint64_t time_ns =
        Word(kFieldsBeforeTime, PERF_SAMPLE_ID | kFieldsAfterId | PERF_SAMPLE_IDENTIFIER);
    return time_ns == kNever ? 0 : time_ns;
  }

 private:
  uint64_t Word(uint64_t before_in_sample, uint64_t after_in_others) const {
    const uint64_t offset =
        8 * (1 + std::popcount(type_ & (is_sample_ ? before_in_sample : after_in_others)));
    return LoadAt<uint64_t>(record_, is_sample_ ? offset : record_.size() - offset);
  }

  std::string_view record_;
  bool is_sample_;
  uint64_t type_;
};

bool IsLater(const TimedRecord& a, const TimedRecord& b) {
  return std::tie(a.time_ns, a.sequence) > std::tie(b.time_ns, b.sequence);
}

size_t MemoryOf(const TimedRecord& record) {
  return 2 * sizeof(record) + (record.storage ? record.header().size : 0);
}

Status CutInHeader() { return Corrupt("it is cut short or damaged in its header"); }

}  // namespace

struct PerfFile::Section {
  uint64_t offset;
  uint64_t size;
};

struct PerfFile::Header {
  char magic[8];
  uint64_t size;
  // Of one entry in `attrs`: a perf_event_attr, and then the Section of its ids.
  uint64_t attr_size;
  Section attrs;
  Section data;
  Section unused;
  // A bit for each entry of the table of sections that follows the data.
  uint64_t features[4];

  bool Has(PerfFeature feature) const { return features[0] >> static_cast<int>(feature) & 1; }
};

bool StartsLikePerfData(std::string_view first_bytes) {
  return first_bytes.starts_with(kMagic) || first_bytes.starts_with(kBigEndianMagic) ||
         first_bytes.starts_with(kFirstVersionMagic);
}

StatusOr<std::unique_ptr<PerfFile>> PerfFile::Open(Fd fd) {
  auto file = std::make_unique<PerfFile>();
  StatusOr<Fd> data = OpenAt(fd.get(), "data", O_RDONLY | O_NONBLOCK);
  if (ErrnoOf(data.status()) == ENOTDIR) {
    RETURN_IF_ERROR(file->OpenData(std::move(fd), -1));
  } else {
    RETURN_IF_ERROR(data.status());
    RETURN_IF_ERROR(file->OpenData(*std::move(data), fd.get()));
  }
  return file;
}

// `directory` is -1 unless `fd` is the file `data` in it.
Status PerfFile::OpenData(Fd fd, int directory) {
  struct stat facts{};
  if (fstat(fd.get(), &facts) != 0) return ErrnoError(errno, "cannot examine it");
  if (S_ISREG(facts.st_mode)) {
    file_bytes_ = facts.st_size;
    run_.written_wall_ns = facts.st_mtim.tv_sec * kSecond + facts.st_mtim.tv_nsec;
  }
  Header header{};
  char* const bytes = reinterpret_cast<char*>(&header);
  ASSIGN_OR_RETURN(size_t got, ReadUpTo(fd.get(), bytes, kPipeHeaderBytes));
  const std::string_view magic(header.magic, sizeof(header.magic));
  if (magic == kBigEndianMagic) return Unsupported("it is from a big-endian machine");
  if (magic == kFirstVersionMagic) return Unsupported("it is from a perf older than Linux 3.4");
  if (magic != kMagic) return Corrupt("it is not a perf.data file");
  if (got < kPipeHeaderBytes) return CutInHeader();
  if (header.size == kPipeHeaderBytes) {
    parts_.push_back({std::make_unique<RecordSource>(std::move(fd), std::nullopt)});
    return OkStatus();
  }
  if (!S_ISREG(facts.st_mode)) {
    return Unsupported(
        "only what `perf record -o -` writes can come through a pipe; name the file");
  }
  ASSIGN_OR_RETURN(got, ReadUpTo(fd.get(), bytes + got, sizeof(header) - got));
  if (kPipeHeaderBytes + got < sizeof(header) || header.data.offset > file_bytes_) {
    return CutInHeader();
  }
  RETURN_IF_ERROR(ReadEvents(fd.get(), header));
  // perf fills in the size as it ends, so a file without one is from a perf that was killed.
  const bool is_finished = header.data.size != 0;
  if (is_finished && header.data.size <= file_bytes_ - header.data.offset) {
    RETURN_IF_ERROR(ReadFeatures(fd.get(), header));
  } else {
    Mark(FileFlaw::kCut);
  }
  if (lseek(fd.get(), static_cast<off_t>(header.data.offset), SEEK_SET) < 0) {
    return ErrnoError(errno, "cannot read it");
  }
  parts_.push_back({std::make_unique<RecordSource>(
      std::move(fd), is_finished ? std::optional(header.data.size) : std::nullopt)});
  if (!header.Has(PerfFeature::kDirectoryFormat)) return OkStatus();
  if (directory < 0) return Failed("it is only a part of a recording; name its directory");
  return OpenParts(directory);
}

Status PerfFile::OpenParts(int directory) {
  has_rounds_ = false;
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectoryAt(directory, "."));
  for (const std::string& name : names) {
    if (!name.starts_with("data.") || !ParseInteger<uint32_t>(name.substr(5))) continue;
    if (parts_.size() > kMaxParts) return Exhausted("it has over {} files", kMaxParts);
    ASSIGN_OR_RETURN(Fd fd, OpenAt(directory, name, O_RDONLY | O_NONBLOCK));
    parts_.push_back({std::make_unique<RecordSource>(std::move(fd), std::nullopt)});
  }
  return OkStatus();
}

StatusOr<std::optional<std::string>> PerfFile::ReadSection(int fd, Section section,
                                                           uint64_t most) const {
  if (section.offset > file_bytes_ || section.size > file_bytes_ - section.offset) {
    return std::nullopt;
  }
  if (section.size > most) return Exhausted("it has a section of over {}", FormatSize(most));
  std::string bytes(section.size, '\0');
  const ssize_t got = pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(section.offset));
  if (got < 0) return ErrnoError(errno, "cannot read it");
  if (std::cmp_less(got, bytes.size())) return std::nullopt;
  return bytes;
}

Status PerfFile::ReadEvents(int fd, const Header& header) {
  if (header.attr_size <= sizeof(Section) || header.attr_size > kMaxAttrBytes) return CutInHeader();
  ASSIGN_OR_RETURN(const auto entries, ReadSection(fd, header.attrs, kMaxSectionBytes));
  if (!entries) return CutInHeader();
  // Each event may name the same bytes as its ids.
  uint64_t allowed_id_bytes = PerfRun::kMaxIds * sizeof(uint64_t);
  for (ByteReader in(*entries); in.rest().size() >= header.attr_size;) {
    const std::string_view attr = in.Bytes(header.attr_size - sizeof(Section));
    ASSIGN_OR_RETURN(const auto ids, ReadSection(fd, {in.U64(), in.U64()}, kMaxSectionBytes));
    if (!ids) return CutInHeader();
    if (ids->size() > allowed_id_bytes) {
      return Exhausted("its events have over {} ids", PerfRun::kMaxIds);
    }
    allowed_id_bytes -= ids->size();
    RETURN_IF_ERROR(run_.AddEvent(attr, *ids));
  }
  return OkStatus();
}

Status PerfFile::ReadFeatures(int fd, const Header& header) {
  Section entry{header.data.offset + header.data.size, sizeof(Section)};
  for (uint64_t bits = header.features[0]; bits != 0; bits &= bits - 1) {
    ASSIGN_OR_RETURN(auto bytes, ReadSection(fd, entry, sizeof(Section)));
    entry.offset += sizeof(Section);
    if (bytes) {
      ASSIGN_OR_RETURN(bytes, ReadSection(fd, LoadAt<Section>(*bytes, 0), kMaxSectionBytes));
    }
    if (!bytes) {
      Mark(FileFlaw::kCut);
      continue;
    }
    const auto feature = static_cast<PerfFeature>(std::countr_zero(bits));
    RETURN_IF_ERROR(Tolerate(run_.AddFeature(feature, *bytes)));
  }
  return OkStatus();
}

Status PerfFile::Tolerate(const Status& status) {
  if (!absl::IsDataLoss(status)) return status;
  Mark(FileFlaw::kDamaged);
  return OkStatus();
}

void PerfFile::Mark(FileFlaw flaw) {
  if (flaw_ == FileFlaw::kNone) flaw_ = flaw;
}

StatusOr<std::optional<TimedRecord>> PerfFile::Next() {
  while (!parts_.empty() && held_bytes_ < kMaxHeldBytes &&
         (held_.empty() || held_.front().time_ns > settled_ns_)) {
    RETURN_IF_ERROR(ReadRecord());
  }
  if (held_.empty()) return std::nullopt;
  std::ranges::pop_heap(held_, IsLater);
  TimedRecord record = std::move(held_.back());
  held_.pop_back();
  held_bytes_ -= MemoryOf(record);
  return record;
}

Status PerfFile::ReadRecord() {
  std::ranges::pop_heap(parts_, std::greater<>(), &Part::latest_ns);
  Part& part = parts_.back();
  ASSIGN_OR_RETURN(const std::string_view record, part.records->Next());
  if (record.empty()) {
    Mark(part.records->flaw());
    ended_parts_.push_back(std::move(part));
    parts_.pop_back();
    return OkStatus();
  }
  const uint32_t type = LoadAt<perf_event_header>(record, 0).type;
  if (type < kAttrRecord) {
    Hold(record, part);
  } else if (type != kFinishedRoundRecord) {
    RETURN_IF_ERROR(TakeOwnRecord(record, *part.records));
  } else if (has_rounds_) {
    settled_ns_ = std::exchange(latest_of_last_round_ns_, part.latest_ns);
  }
  std::ranges::push_heap(parts_, std::greater<>(), &Part::latest_ns);
  return OkStatus();
}

Status PerfFile::TakeOwnRecord(std::string_view record, RecordSource& source) {
  ByteReader in(record.substr(sizeof(perf_event_header)));
  switch (LoadAt<perf_event_header>(record, 0).type) {
    case kAttrRecord: {
      const std::string_view attr =
          in.Bytes(LoadAt<uint32_t>(in.rest(), offsetof(perf_event_attr, size)));
      return Tolerate(run_.AddEvent(attr, in.rest()));
    }
    case kTracingDataRecord: {
      const uint32_t size = in.U32();
      if (size > kMaxSectionBytes) {
        return Exhausted("it has a section of over {}", FormatSize(kMaxSectionBytes));
      }
      ASSIGN_OR_RETURN(const std::string_view bytes, source.Take(size));
      Mark(source.flaw());
      return Tolerate(run_.AddFeature(PerfFeature::kTracingData, bytes));
    }
    case kBuildIdRecord:
      return Tolerate(run_.AddBuildIds(record));
    case kFeatureRecord: {
      const auto feature = static_cast<PerfFeature>(in.U64());
      return Tolerate(run_.AddFeature(feature, in.rest()));
    }
    case kEventUpdateRecord:
      if (in.U64() == kNameUpdate) {
        const uint64_t id = in.U64();
        run_.NameEvent(id, TextAt(in.rest(), 0));
      }
      return OkStatus();
    case kThreadMapRecord:
      // A count, and then each thread's id and name. The id -1 stands for all threads.
      run_.tids.clear();
      for (in.U64(); !in.rest().empty(); in.Bytes(kCommBytes)) {
        if (const auto tid = static_cast<pid_t>(in.U64()); tid > 0) run_.tids.push_back(tid);
      }
      return OkStatus();
    case kAuxTraceRecord:
      has_hardware_trace_ = true;
      return source.Skip(in.U64());
    default:
      return OkStatus();
  }
}

void PerfFile::Hold(std::string_view record, Part& part) {
  if (run_.events.empty()) return Mark(FileFlaw::kDamaged);
  // perf sees to it that all events have the id in one place. Its own records have the id 0.
  const perf_event_attr& first = run_.events.front().attr;
  const uint64_t id = run_.events.size() > 1 ? CommonFields(record, first).id() : 0;
  const std::optional<uint32_t> event = id == 0 ? 0 : run_.EventWithId(id);
  if (!event && LoadAt<perf_event_header>(record, 0).type == PERF_RECORD_SAMPLE) {
    ++samples_of_no_event_;
    return;
  }
  TimedRecord& held = held_.emplace_back();
  held.event = event.value_or(0);
  held.sequence = ++sequence_;
  // Where mappings have no times, the order of the file is the only one that there is.
  if (first.sample_id_all)
    held.time_ns = CommonFields(record, run_.events[held.event].attr).time_ns();
  if (!part.records->Lasts(record)) {
    held.storage = std::make_unique_for_overwrite<uint64_t[]>(record.size() / sizeof(uint64_t) + 1);
    record.copy(reinterpret_cast<char*>(held.storage.get()), record.size());
  }
  held.start = held.storage ? held.storage.get() : reinterpret_cast<const uint64_t*>(record.data());
  held_bytes_ += MemoryOf(held);
  part.latest_ns = std::max(part.latest_ns, held.time_ns);
  std::ranges::push_heap(held_, IsLater);
}

}  // namespace tracerd::inline perfdata
