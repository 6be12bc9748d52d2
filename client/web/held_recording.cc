#include "client/web/held_recording.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "client/web/waits_as_samples.h"
#include "lib/base/units.h"
#include "lib/stream/message_parser.h"
#include "lib/stream/reader.h"
#include "lib/stream/recording.h"
#include "lib/stream/window_cutter.h"

namespace tracerd::inline web {
namespace {

// For one recording that is held in memory.
constexpr uint64_t kMaxHeldBytes = 512 * kMiB;
constexpr uint64_t kCheckIntervalNs = 100 * kMillisecond;

class NoConsumer : public Consumer {
 public:
  void OnRows(const Rows& /*rows*/) override {}
};

StatusOr<Fd> MemoryFile() {
  Fd file(memfd_create("recording", MFD_CLOEXEC));
  if (!file.valid()) return ErrnoError(errno, "cannot make room for a recording");
  return file;
}

Status CheckSize(const Fd& file) {
  if (std::cmp_less_equal(lseek(file.get(), 0, SEEK_CUR), kMaxHeldBytes)) return OkStatus();
  return Exhausted("that range takes over {}; pick a shorter one", FormatSize(kMaxHeldBytes));
}

uint64_t OnHostClock(const v1::Header& header, uint64_t wall_ns) {
  return std::clamp<__int128>(__int128{wall_ns} - header.wall_offset_ns(), 0, kNever);
}

struct StreamCutter {
  void Cut(WallRange range, v1::StreamMessage& message) {
    if (message.has_header()) {
      v1::Header& header = *message.mutable_header();
      window = {OnHostClock(header, range.since_ns), OnHostClock(header, range.until_ns)};
      return header.set_start_ns(std::max(header.start_ns(), window.since_ns));
    }
    cutter.Cut(window, message);
    if (!message.has_summary()) return;
    message.mutable_summary()->set_end_ns(std::min(message.summary().end_ns(), window.until_ns));
  }

  TimeWindow window;
  WindowCutter cutter;
};

}  // namespace

uint64_t WallNs(const v1::Header& header, uint64_t time_ns) {
  return std::clamp<__int128>(__int128{time_ns} + header.wall_offset_ns(), 0, kMaxWallNs - 1);
}

StatusOr<HeldRecording> HeldRecording::OfFile(const std::string& path, std::string name) {
  ASSIGN_OR_RETURN(Fd file, Open(path));
  if (lseek(file.get(), 0, SEEK_CUR) >= 0) {
    // For its errors, which then have the file's own name.
    RETURN_IF_ERROR(RecordingReader::Open(path).status());
    return HeldRecording(std::move(file), std::move(name));
  }
  ASSIGN_OR_RETURN(const std::string bytes, ReadAll(file.get(), kMaxHeldBytes));
  ASSIGN_OR_RETURN(Fd copy, MemoryFile());
  RETURN_IF_ERROR(WriteAll(copy.get(), bytes));
  return HeldRecording(std::move(copy), std::move(name));
}

StatusOr<HeldRecording> HeldRecording::OfCall(const Hosts& hosts, HostsCall call,
                                              const IsAbandoned& is_abandoned) {
  ASSIGN_OR_RETURN(Fd file, MemoryFile());
  const RecordingShape shape{static_cast<uint16_t>(hosts.size()), hosts.size() > 1};
  ASSIGN_OR_RETURN(const auto writer, RecordingWriter::Create(file.get(), shape));
  std::vector<bool> has_started(hosts.size());
  call.take = [&](size_t host, std::string_view bytes) -> Status {
    RETURN_IF_ERROR(CheckSize(file));
    if (has_started[host] || !shape.many_hosts) return writer->Add(host, bytes);
    has_started[host] = true;
    // Many hosts may call themselves the same.
    v1::StreamMessage first;
    if (!first.ParseFromString(std::string(bytes)) || !first.has_header()) {
      return Corrupt("the stream does not start with a header");
    }
    first.mutable_header()->mutable_host()->set_name(hosts.NameOf(host));
    return writer->Add(host, first.SerializeAsString());
  };
  ASSIGN_OR_RETURN(std::vector<std::string> notes, hosts.Call(call, is_abandoned));
  RETURN_IF_ERROR(CheckSize(file));
  RETURN_IF_ERROR(writer->Finish());
  HeldRecording recording(std::move(file), "the daemon's answer");
  recording.is_file_ = false;
  recording.notes_ = std::move(notes);
  return recording;
}

// Opening it gives a position of one's own in the file.
std::string HeldRecording::path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

StatusOr<std::string> HeldRecording::Contents() const { return ReadFile(path(), kNever / 2); }

std::string HeldRecording::Version() const {
  struct stat facts{};
  fstat(file_.get(), &facts);
  return fmt::format("{} {} {}", facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
}

StatusOr<std::string> HeldRecording::Read(Consumer& consumer, const Visit& visit,
                                          const IsAbandoned& is_abandoned) const {
  ASSIGN_OR_RETURN(const auto recording, RecordingReader::Open(path()));
  StreamReader reader(consumer, recording->shape().streams, recording->shape().many_hosts);
  MessageParser parser;
  for (uint64_t check_ns = 0;;) {
    if (NowNs() >= check_ns) {
      if (is_abandoned()) return absl::CancelledError("nobody waits for the answer");
      check_ns = NowNs() + kCheckIntervalNs;
    }
    ASSIGN_OR_RETURN(const auto record, recording->Next());
    if (!record) break;
    v1::StreamMessage* message = parser.Parse(record->message);
    if (message == nullptr) return Corrupt("{} is damaged: a message does not parse", name_);
    RETURN_IF_ERROR(WithContext(reader.Add(record->stream, *message), name_ + " is damaged"));
    if (visit) RETURN_IF_ERROR(visit(record->stream, *message));
  }
  RETURN_IF_ERROR(reader.Finish());
  std::string warning = recording->warning();
  return warning.starts_with(path()) ? warning.replace(0, path().size(), name_) : warning;
}

StatusOr<std::string> HeldRecording::Replay(Consumer& consumer,
                                            const IsAbandoned& is_abandoned) const {
  WaitsAsSamples samples(consumer);
  return Read(samples, nullptr, is_abandoned);
}

StatusOr<std::string> HeldRecording::Cut(WallRange range, const IsAbandoned& is_abandoned) const {
  ASSIGN_OR_RETURN(const auto original, RecordingReader::Open(path()));
  ASSIGN_OR_RETURN(Fd file, MemoryFile());
  ASSIGN_OR_RETURN(const auto writer, RecordingWriter::Create(file.get(), original->shape()));
  std::map<uint32_t, StreamCutter> cutters;
  const auto write = [&](uint32_t stream, v1::StreamMessage& message) -> Status {
    cutters[stream].Cut(range, message);
    RETURN_IF_ERROR(CheckSize(file));
    return writer->Add(stream, message.SerializeAsString());
  };
  NoConsumer nobody;
  RETURN_IF_ERROR(Read(nobody, write, is_abandoned).status());
  RETURN_IF_ERROR(writer->Finish());
  return HeldRecording(std::move(file), name_).Contents();
}

}  // namespace tracerd::inline web
