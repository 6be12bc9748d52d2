#include "lib/stream/recording.h"

#include <unistd.h>
#include <zstd.h>

#include <bit>
#include <cstring>

#include "lib/base/checksum.h"
#include "lib/stream/message_parser.h"
#include "lib/stream/reader.h"
#include "lib/stream/recording_index.h"

namespace tracerd::inline stream {
namespace {

static_assert(std::endian::native == std::endian::little, "the headers are stored as they are");

constexpr char kMagic[8] = {'\x89', 'T', 'R', 'A', 'C', 'E', 'R', '\n'};
constexpr uint16_t kManyHostsFlag = 1;
constexpr uint32_t kMaxMessageBytes = 64 << 20;
constexpr int kQuickLevel = 1;
constexpr int kThoroughLevel = 6;
// A window the size of a segment, so that definitions repeated by the next segment compress to
// almost nothing.
constexpr int kWindowLog = 21;
// Of messages, in a part that can be decompressed by itself.
constexpr size_t kPartBytes = size_t{8} << 20;
constexpr uint32_t kFirstVersionWithIndex = 2;
// In place of a stream, for the record that holds the index.
constexpr uint32_t kIndexStream = UINT32_MAX;

struct FileHeader {
  char magic[8];
  uint32_t version;
  uint16_t streams;
  uint16_t flags;
};

struct RecordHeader {
  uint32_t size;
  uint32_t stream;
  uint32_t checksum;
};

// A frame that zstd skips.
struct Trailer {
  uint32_t magic = ZSTD_MAGIC_SKIPPABLE_START;
  uint32_t size = sizeof(index_offset);
  uint64_t index_offset = 0;
};

template <typename Header>
std::string_view BytesOf(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
}

}  // namespace

struct RecordingWriter::State {
  int fd;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string buffer = std::string(ZSTD_CStreamOutSize(), '\0');
  uint64_t offset = sizeof(FileHeader);
  size_t part_bytes = 0;
  IndexBuilder index;

  Status Compress(std::string_view bytes, ZSTD_EndDirective directive) {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    for (bool more = true; more;) {
      ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
      const size_t left = ZSTD_compressStream2(context.get(), &out, &in, directive);
      if (ZSTD_isError(left)) return Failed("cannot compress: {}", ZSTD_getErrorName(left));
      RETURN_IF_ERROR(WriteAll(fd, {buffer.data(), out.pos}));
      offset += out.pos;
      more = directive == ZSTD_e_continue ? in.pos < in.size : left != 0;
    }
    return OkStatus();
  }

  Status Write(uint32_t stream, std::string_view message, ZSTD_EndDirective directive) {
    if (message.size() > kMaxMessageBytes)
      return Exhausted("a message is too long for a recording");
    const RecordHeader header{static_cast<uint32_t>(message.size()), stream,
                              Checksum(message, stream)};
    RETURN_IF_ERROR(Compress(BytesOf(header), ZSTD_e_continue));
    return Compress(message, directive);
  }
};

RecordingWriter::RecordingWriter(std::unique_ptr<State> state) : state_(std::move(state)) {}
RecordingWriter::~RecordingWriter() = default;

StatusOr<std::unique_ptr<RecordingWriter>> RecordingWriter::Create(int fd, RecordingShape shape,
                                                                   Compression compression) {
  FileHeader header{.version = kRecordingVersion,
                    .streams = shape.streams,
                    .flags = shape.many_hosts ? kManyHostsFlag : uint16_t{0}};
  std::memcpy(header.magic, kMagic, sizeof(kMagic));
  RETURN_IF_ERROR(WriteAll(fd, BytesOf(header)));
  auto state = std::make_unique<State>(State{.fd = fd});
  ZSTD_CCtx_setParameter(state->context.get(), ZSTD_c_compressionLevel,
                         compression == Compression::kQuick ? kQuickLevel : kThoroughLevel);
  ZSTD_CCtx_setParameter(state->context.get(), ZSTD_c_windowLog, kWindowLog);
  state->index.StartPart(state->offset);
  return std::unique_ptr<RecordingWriter>(new RecordingWriter(std::move(state)));
}

Status RecordingWriter::Add(uint32_t stream, std::string_view message) {
  State& state = *state_;
  if (state.part_bytes >= kPartBytes) {
    RETURN_IF_ERROR(state.Compress("", ZSTD_e_end));
    state.index.StartPart(state.offset);
    state.part_bytes = 0;
  }
  RETURN_IF_ERROR(state.Write(stream, message, ZSTD_e_flush));
  state.part_bytes += message.size();
  state.index.Add(stream, message);
  return OkStatus();
}

Status RecordingWriter::Finish() {
  State& state = *state_;
  RETURN_IF_ERROR(state.Compress("", ZSTD_e_end));
  const Trailer trailer{.index_offset = state.offset};
  RETURN_IF_ERROR(state.Write(kIndexStream, state.index.index().SerializeAsString(), ZSTD_e_end));
  return WriteAll(state.fd, BytesOf(trailer));
}

struct RecordingReader::State {
  std::string path;
  Fd fd;
  RecordingShape shape;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string compressed = std::string(ZSTD_DStreamInSize(), '\0');
  ZSTD_inBuffer in{};
  bool has_index = false;
  bool frame_ended = false;
  // Those that have ended since the index began.
  std::optional<int> last_frames;
  bool cut_in_record = false;
  std::optional<ReadingPlan> plan;
  size_t part = 0;
  uint64_t next_record = 0;
  bool damaged = false;
  bool ended = false;
  std::string message;
  std::string warning;

  // Fewer than `size` bytes where the file ends or is damaged.
  StatusOr<size_t> Decompress(void* bytes, size_t size) {
    ZSTD_outBuffer out{bytes, size, 0};
    while (out.pos < size) {
      const size_t before = in.pos + out.pos;
      const size_t hint = ZSTD_decompressStream(context.get(), &out, &in);
      if ((damaged = ZSTD_isError(hint))) break;
      if (in.pos + out.pos != before) {
        frame_ended = hint == 0;
        if (frame_ended && last_frames) ++*last_frames;
      }
      if (out.pos < size && in.pos == in.size) {
        const auto got = ReadUpTo(fd.get(), compressed.data(), compressed.size());
        if (!got.ok()) return WithContext(got.status(), path);
        if (*got == 0) break;
        in = {compressed.data(), *got, 0};
      }
    }
    return out.pos;
  }

  StatusOr<std::optional<Record>> ReadRecord() {
    RecordHeader header{};
    ASSIGN_OR_RETURN(size_t got, Decompress(&header, sizeof(header)));
    cut_in_record = got != 0;
    if (got < sizeof(header) || (damaged = header.size > kMaxMessageBytes)) return std::nullopt;
    if (header.stream == kIndexStream) last_frames = 0;
    message.resize(header.size);
    ASSIGN_OR_RETURN(got, Decompress(message.data(), header.size));
    if (got < header.size || (damaged = Checksum(message, header.stream) != header.checksum)) {
      return std::nullopt;
    }
    return Record{header.stream, message};
  }

  // At its end. The index has a frame of its own, and the trailer is another.
  bool IsWhole() const { return !cut_in_record && frame_ended && (!has_index || last_frames == 2); }

  void Seek(uint64_t offset) {
    lseek(fd.get(), static_cast<off_t>(offset), SEEK_SET);
    ZSTD_DCtx_reset(context.get(), ZSTD_reset_session_only);
    in = {};
    last_frames.reset();
    frame_ended = damaged = false;
  }

  // Nothing if the file is cut, or damaged there.
  std::optional<v1::RecordingIndex> ReadIndex() {
    Trailer trailer;
    if (lseek(fd.get(), -off_t{sizeof(trailer)}, SEEK_END) < 0 ||
        read(fd.get(), &trailer, sizeof(trailer)) != sizeof(trailer) ||
        trailer.magic != Trailer().magic) {
      return std::nullopt;
    }
    Seek(trailer.index_offset);
    const std::optional<Record> record = ReadRecord().value_or(std::nullopt);
    v1::RecordingIndex index;
    if (!record || record->stream != kIndexStream || !index.ParseFromString(message)) {
      return std::nullopt;
    }
    // Parts that overlap could make a small file take any time to read.
    for (int i = 1; i < index.parts_size(); ++i) {
      if (index.parts(i).offset() <= index.parts(i - 1).offset()) return std::nullopt;
    }
    return index;
  }

  // False if no further part is needed.
  bool GoToNeededPart() {
    const bool is_first = next_record == 0 && part == 0;
    if (!is_first && next_record < plan->EndOf(part)) return true;
    const std::optional<size_t> next = plan->NextPart(is_first ? 0 : part + 1);
    if (!next) return false;
    part = *next;
    next_record = plan->part(part).first_record();
    Seek(plan->part(part).offset());
    return true;
  }

  std::nullopt_t End(bool whole) {
    ended = true;
    if (!whole || damaged) {
      warning = fmt::format("{} is {}; showing the whole batches before that point", path,
                            damaged ? "damaged" : "cut short");
    }
    return std::nullopt;
  }
};

RecordingReader::RecordingReader(std::unique_ptr<State> state) : state_(std::move(state)) {}
RecordingReader::~RecordingReader() = default;

StatusOr<std::unique_ptr<RecordingReader>> RecordingReader::Open(const std::string& path) {
  auto state = std::make_unique<State>(State{.path = path});
  ASSIGN_OR_RETURN(state->fd, tracerd::Open(path));
  FileHeader header{};
  const auto got = ReadUpTo(state->fd.get(), reinterpret_cast<char*>(&header), sizeof(header));
  if (!got.ok()) return WithContext(got.status(), path);
  if (std::memcmp(header.magic, kMagic, std::min(*got, sizeof(kMagic))) != 0) {
    return Corrupt("{} is not a tracerd recording; make one with -o FILE.tracer", path);
  }
  if (*got < sizeof(header)) {
    state->End(/*whole=*/false);
  } else if (header.version > kRecordingVersion) {
    return Unsupported(
        "{} has format version {}, and this release reads up to {}; use a newer tracerctl", path,
        header.version, kRecordingVersion);
  } else if (header.version == 0 || header.streams == 0) {
    return Corrupt("{} is damaged: its first bytes are wrong", path);
  } else {
    state->shape = {header.streams, (header.flags & kManyHostsFlag) != 0};
    state->has_index = header.version >= kFirstVersionWithIndex;
  }
  return std::unique_ptr<RecordingReader>(new RecordingReader(std::move(state)));
}

void RecordingReader::Narrow(std::span<const TimeWindow> windows) {
  State& state = *state_;
  if (!state.has_index || lseek(state.fd.get(), 0, SEEK_CUR) < 0) return;
  std::optional<v1::RecordingIndex> index = state.ReadIndex();
  state.Seek(sizeof(FileHeader));
  if (index) state.plan.emplace(*std::move(index), windows);
}

StatusOr<std::optional<RecordingReader::Record>> RecordingReader::Next() {
  State& state = *state_;
  while (!state.ended && (!state.plan || state.GoToNeededPart())) {
    ASSIGN_OR_RETURN(const std::optional<Record> record, state.ReadRecord());
    if (!record) return state.End(state.IsWhole());
    const uint64_t number = state.next_record++;
    if (state.has_index && record->stream == kIndexStream) continue;
    if (!state.plan || state.plan->Needs(state.part, number, record->stream, record->message)) {
      return record;
    }
  }
  return std::nullopt;
}

RecordingShape RecordingReader::shape() const { return state_->shape; }
const std::string& RecordingReader::warning() const { return state_->warning; }

Status EndsBeforeHeader(const std::string& path) {
  return Corrupt("{} is cut short or damaged before its header, so it holds no results", path);
}

StatusOr<std::string> ReplayRecording(const std::string& path, Consumer& consumer,
                                      Batches batches) {
  ASSIGN_OR_RETURN(const auto recording, RecordingReader::Open(path));
  if (batches == Batches::kNotNeeded) recording->Narrow({});
  StreamReader reader(consumer, recording->shape().streams, recording->shape().many_hosts);
  MessageParser parser;
  for (bool is_first = true;; is_first = false) {
    ASSIGN_OR_RETURN(const auto record, recording->Next());
    if (!record && is_first) return EndsBeforeHeader(path);
    if (!record) break;
    const v1::StreamMessage* message = parser.Parse(record->message);
    if (message == nullptr) return Corrupt("{} is damaged: a message does not parse", path);
    RETURN_IF_ERROR(WithContext(reader.Add(record->stream, *message), path + " is damaged"));
  }
  RETURN_IF_ERROR(reader.Finish());
  return recording->warning();
}

}  // namespace tracerd::inline stream
