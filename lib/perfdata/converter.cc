#include "lib/perfdata/converter.h"

#include <deque>

#include "lib/base/units.h"
#include "lib/perfdata/byte_reader.h"
#include "lib/perfdata/event_rows.h"
#include "lib/perfdata/notes.h"
#include "lib/stream/lent_batch.h"
#include "lib/stream/schema.h"

namespace tracerd::inline perfdata {
namespace {

// Events that were sampled at the same rate share a source.
constexpr size_t kMaxSources = 256;
// A reader holds one source's rows back until every other source has caught up.
constexpr uint64_t kRowsBetweenFlushes = 8192;
// Larger than a session's, since nobody joins late and each new segment defines its frames again.
constexpr SegmentLimits kSegments{.bytes = 16 * kMiB};
// Each event has a copy of its format, and any number of them may name the same one.
constexpr size_t kMaxFormatBytes = 64 * kMiB;
constexpr size_t kMaxCounters = 4 << 20;
// PERF_RECORD_MISC_LOST_SAMPLES_BPF: a filter dropped them, as it was asked to.
constexpr uint16_t kDroppedByFilter = 1 << 15;

bool IsDummy(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_DUMMY;
}

// With `perf record -e '{A,B}:S'`, a sample of A holds the counts of both.
bool HoldsCounts(const perf_event_attr& attr) {
  return (attr.sample_type & PERF_SAMPLE_READ) && (attr.read_format & PERF_FORMAT_ID);
}

v1::Header DescribeRun(const PerfRun& run, uint64_t start_ns) {
  v1::Header header;
  v1::Host& host = *header.mutable_host();
  host.set_name(run.host_name);
  host.set_kernel(run.kernel_release);
  host.set_architecture(run.architecture);
  host.set_cpus(run.cpus);
  // It may show the kernel's addresses and anybody's tasks, so what is made of it is private too.
  header.set_scope("host");
  header.set_start_ns(start_ns);
  const uint64_t ended_wall_ns =
      run.written_wall_ns != 0 ? run.written_wall_ns : ClockNs(CLOCK_REALTIME);
  header.set_wall_offset_ns(run.wall_offset_ns.value_or(
      static_cast<int64_t>(ended_wall_ns - std::max(run.last_sample_ns, start_ns))));
  v1::Target& target = *header.mutable_spec()->mutable_target();
  target.mutable_tids()->Assign(run.tids.begin(), run.tids.end());
  const std::vector<std::string>& words = run.command_line;
  const auto dashes = std::ranges::find(words, "--");
  target.mutable_command()->Assign(dashes == words.end() ? words.begin() : dashes + 1, words.end());
  return header;
}

class Converter {
 public:
  Converter(PerfFile& file, LocalCode& code, TracepointRows tracepoints, const TakeMessage& take)
      : file_(file),
        run_(file.run()),
        tracepoints_(tracepoints),
        take_(take),
        stacks_(run_, tasks_, code) {}

  Status Run(std::string_view name) {
    while (status_.ok()) {
      ASSIGN_OR_RETURN(const std::optional<TimedRecord> record, file_.Next());
      if (!record) return Finish(name);
      const perf_event_header header = record->header();
      ByteReader in(record->body());
      if (header.type == PERF_RECORD_SAMPLE) {
        RETURN_IF_ERROR(AddSample(*record));
      } else if (header.type == PERF_RECORD_LOST) {
        in.U64();
        lost_in_rings_ += in.U64();
        ReportLoss(lost_in_rings_);
      } else if (header.type == PERF_RECORD_LOST_SAMPLES) {
        if (!(header.misc & kDroppedByFilter)) lost_by_events_ += in.U64();
      } else {
        RETURN_IF_ERROR(tasks_.Apply(*record));
      }
    }
    return status_;
  }

 private:
  bool has_begun() const { return !builders_.empty(); }

  const RecordedTracepoint* TracepointWithFields(const RecordedEvent& event) const {
    const bool has_fields = tracepoints_ == TracepointRows::kEvents &&
                            (event.attr.sample_type & PERF_SAMPLE_RAW) && !HoldsCounts(event.attr);
    return has_fields ? run_.TracepointOf(event) : nullptr;
  }

  void AddSource(const RecordedEvent& event, bool is_samples, v1::Header& header) {
    builders_.emplace_back(
        builders_.size(),
        [this](const v1::Batch& batch, uint64_t /*rows*/) {
          if (status_.ok()) status_ = take_(LentBatch(batch).message());
        },
        kSegments);
    v1::SourceSpec& source = *header.mutable_spec()->add_sources();
    Properties* granted = header.add_grants()->mutable_properties();
    SetProperty(granted, "method", "perf");
    SetProperty(granted, "perf_version", run_.perf_version);
    SetProperty(granted, "perf_command", fmt::format("{}", fmt::join(run_.command_line, " ")));
    if (!is_samples) return;
    source.mutable_samples()->set_event(run_.NameOf(event));
    SetProperty(granted, "event", run_.NameOf(event));
    SetProperty(granted, event.attr.freq ? "frequency" : "period",
                uint64_t{event.attr.sample_period});
  }

  // Sends the header. `start_ns` is the time of the first sample.
  Status Begin(uint64_t start_ns) {
    v1::Header header = DescribeRun(run_, time_ns_ = start_ns);
    std::map<std::tuple<bool, bool, uint64_t>, int> sources;
    size_t format_bytes = 0;
    for (const RecordedEvent& event : run_.events) {
      const perf_event_attr& attr = event.attr;
      std::unique_ptr<EventRows>& rows = rows_.emplace_back();
      if (IsDummy(attr)) continue;
      const RecordedTracepoint* tracepoint = TracepointWithFields(event);
      const bool is_samples = tracepoint == nullptr;
      const auto [source, is_new] = sources.try_emplace(
          {is_samples, is_samples && attr.freq, is_samples ? attr.sample_period : 0},
          builders_.size());
      if (sources.size() > kMaxSources) {
        return Exhausted("its events have over {} different rates", kMaxSources);
      }
      if (!is_samples && (format_bytes += tracepoint->format.text.size()) > kMaxFormatBytes) {
        return Exhausted("its events' formats take over {}", FormatSize(kMaxFormatBytes));
      }
      if (is_new) AddSource(event, is_samples, header);
      rows = std::make_unique<EventRows>(builders_[source->second], run_, event, tracepoint);
      if (is_samples) continue;
      v1::EventsSpec& events =
          *header.mutable_spec()->mutable_sources(source->second)->mutable_events();
      events.add_select()->set_name(tracepoint->name);
      const int parts = RecordedStacks::PartsOf(attr);
      if (parts & RecordedStacks::kKernelPart) events.set_stack(true);
      if (parts & RecordedStacks::kUserPart) events.set_user_stack(true);
    }
    if (!has_begun()) {
      return file_.flaw() == FileFlaw::kNone
                 ? Failed("it has no event that takes samples")
                 : Corrupt("it is cut short or damaged before its first event");
    }
    v1::StreamMessage message;
    *message.mutable_header() = std::move(header);
    return take_(message);
  }

  Status AddSample(const TimedRecord& record) {
    const perf_event_attr& attr = run_.events[record.event].attr;
    PerfSample fields{.period = attr.freq ? 1 : attr.sample_period};
    if (!ParseSample(attr, record.words(), fields)) {
      ++unreadable_;
      return OkStatus();
    }
    if (!has_begun()) RETURN_IF_ERROR(Begin(fields.time_ns));
    if (fields.time_ns < time_ns_) builders_.front().CountLateRow();
    time_ns_ = std::max(time_ns_, fields.time_ns);
    const RecordedSample sample{attr, fields, record.header().misc & PERF_RECORD_MISC_CPUMODE_MASK};
    if (!HoldsCounts(attr)) {
      AddRow(record.event, sample);
      return OkStatus();
    }
    // Each count that has risen is a sample of its event, which weighs as much as the rise.
    for (const auto& [id, count] : CountsIn(attr.read_format, fields.read)) {
      const std::optional<uint32_t> event = run_.EventWithId(id);
      if (!event) continue;
      fields.period = count - std::exchange(counts_[{id, attr.inherit ? fields.tid : 0}], count);
      if (fields.period != 0) AddRow(*event, sample);
    }
    return counts_.size() > kMaxCounters ? Exhausted("it has over {} counters", kMaxCounters)
                                         : OkStatus();
  }

  // As pairs of an id and a count.
  static std::vector<std::pair<uint64_t, uint64_t>> CountsIn(uint64_t format,
                                                             std::span<const uint64_t> words) {
    const size_t times =
        std::popcount(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    if (!(format & PERF_FORMAT_GROUP)) return {{words[1 + times], words[0]}};
    std::vector<std::pair<uint64_t, uint64_t>> counts;
    for (size_t at = 1 + times; at < words.size(); at += format & PERF_FORMAT_LOST ? 3 : 2) {
      counts.emplace_back(words[at + 1], words[at]);
    }
    return counts;
  }

  void AddRow(uint32_t event, const RecordedSample& sample) {
    EventRows* rows = event < rows_.size() ? rows_[event].get() : nullptr;
    if (rows == nullptr || !rows->Add(sample, tasks_.CommOf(sample.fields.tid), stacks_)) {
      ++unreadable_;
    } else if (++delivered_ % kRowsBetweenFlushes == 0) {
      Flush();
    }
  }

  void Flush() {
    for (BatchBuilder& builder : builders_) builder.Flush(time_ns_);
  }

  // `total` counts from the start of the file.
  void ReportLoss(uint64_t total) {
    if (!has_begun() || total <= lost_) return;
    builders_.front().AddLoss(kPerfStage, total - std::exchange(lost_, total), time_ns_);
    builders_.front().FlushIfFull();
  }

  void NoteWhatIsMissing(std::string_view name) {
    const auto note = [&](const std::string& text) {
      builders_.front().AddNote(kIncompleteNote,
                                fmt::format("warning: {} {}", Printable(name), text));
    };
    if (file_.flaw() != FileFlaw::kNone) {
      note(fmt::format("is {}; showing the {} samples that could be read",
                       file_.flaw() == FileFlaw::kCut ? "cut short" : "damaged",
                       FormatCount(delivered_)));
    }
    if (const uint64_t count = unreadable_ + file_.samples_of_no_event(); count != 0) {
      note(fmt::format("has {} samples that fit none of its events; they are left out",
                       FormatCount(count)));
    }
    if (file_.has_hardware_trace()) {
      note("has a hardware trace, which is left out; `perf inject --itrace` makes samples of it");
    }
  }

  Status Finish(std::string_view name) {
    if (!has_begun()) RETURN_IF_ERROR(Begin(0));
    // Since Linux 6.0 perf ends with each event's own count of the same losses.
    ReportLoss(std::max(lost_in_rings_, lost_by_events_));
    NoteWhatIsMissing(name);
    Flush();
    RETURN_IF_ERROR(status_);
    v1::StreamMessage message;
    v1::Summary& summary = *message.mutable_summary();
    summary.set_reason("complete");
    summary.set_end_ns(time_ns_);
    summary.set_delivered(delivered_);
    summary.set_lost(lost_);
    if (lost_ != 0) {
      v1::Loss& loss = *summary.add_losses();
      loss.set_stage(std::string(kPerfStage));
      loss.set_count(lost_);
    }
    // As with a recording that is cut, there is no summary.
    return file_.flaw() == FileFlaw::kNone ? take_(message) : OkStatus();
  }

  PerfFile& file_;
  const PerfRun& run_;
  const TracepointRows tracepoints_;
  const TakeMessage& take_;
  // The first failure of `take_` within a builder.
  Status status_;
  RecordedTasks tasks_;
  RecordedStacks stacks_;
  // One for each source.
  std::deque<BatchBuilder> builders_;
  // One for each event; null if it takes no samples.
  std::vector<std::unique_ptr<EventRows>> rows_;
  // By a counter's id and, if each thread has its own, the thread.
  absl::flat_hash_map<std::pair<uint64_t, pid_t>, uint64_t> counts_;
  uint64_t time_ns_ = 0;
  uint64_t delivered_ = 0;
  uint64_t unreadable_ = 0;
  uint64_t lost_in_rings_ = 0;
  uint64_t lost_by_events_ = 0;
  uint64_t lost_ = 0;
};

}  // namespace

Status ConvertPerfData(Fd fd, std::string_view name, LocalCode& code, TracepointRows tracepoints,
                       const TakeMessage& take) {
  ASSIGN_OR_RETURN(const std::unique_ptr<PerfFile> file, PerfFile::Open(std::move(fd)));
  return Converter(*file, code, tracepoints, take).Run(name);
}

}  // namespace tracerd::inline perfdata
