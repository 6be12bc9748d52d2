#include "lib/stream/recording.h"

#include <zlib.h>
#include <zstd.h>

#include <bit>
#include <cstring>

#include "lib/stream/message_parser.h"
#include "lib/stream/reader.h"

namespace tracerd::inline stream {
namespace {

static_assert(std::endian::native == std::endian::little, "the headers are stored as they are");

constexpr char kMagic[8] = {'\x89', 'T', 'R', 'A', 'C', 'E', 'R', '\n'};
constexpr uint16_t kManyHostsFlag = 1;
constexpr uint32_t kMaxMessageBytes = 64 << 20;
constexpr int kCompressionLevel = 1;
// A window the size of a segment, so that definitions repeated by the next segment compress to
// almost nothing.
constexpr int kWindowLog = 21;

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

template <typename Header>
std::string_view BytesOf(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
}

uint32_t Checksum(uint32_t stream, std::string_view message) {
  if (message.empty()) return stream;
  return crc32_z(stream, reinterpret_cast<const Bytef*>(message.data()), message.size());
}

}  // namespace

struct RecordingWriter::State {
  int fd;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string buffer = std::string(ZSTD_CStreamOutSize(), '\0');

  Status Compress(std::string_view bytes, ZSTD_EndDirective directive) {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    for (bool more = true; more;) {
      ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
      const size_t left = ZSTD_compressStream2(context.get(), &out, &in, directive);
      if (ZSTD_isError(left)) return Failed("cannot compress: {}", ZSTD_getErrorName(left));
      RETURN_IF_ERROR(WriteAll(fd, {buffer.data(), out.pos}));
      more = directive == ZSTD_e_continue ? in.pos < in.size : left != 0;
    }
    return OkStatus();
  }
};

RecordingWriter::RecordingWriter(std::unique_ptr<State> state) : state_(std::move(state)) {}
RecordingWriter::~RecordingWriter() = default;

StatusOr<std::unique_ptr<RecordingWriter>> RecordingWriter::Create(int fd, RecordingShape shape) {
  FileHeader header{.version = kRecordingVersion,
                    .streams = shape.streams,
                    .flags = shape.many_hosts ? kManyHostsFlag : uint16_t{0}};
  std::memcpy(header.magic, kMagic, sizeof(kMagic));
  RETURN_IF_ERROR(WriteAll(fd, BytesOf(header)));
  auto state = std::make_unique<State>(State{.fd = fd});
  ZSTD_CCtx_setParameter(state->context.get(), ZSTD_c_compressionLevel, kCompressionLevel);
  ZSTD_CCtx_setParameter(state->context.get(), ZSTD_c_windowLog, kWindowLog);
  return std::unique_ptr<RecordingWriter>(new RecordingWriter(std::move(state)));
}

Status RecordingWriter::Add(uint32_t stream, std::string_view message) {
  if (message.size() > kMaxMessageBytes) return Exhausted("a message is too long for a recording");
  const RecordHeader header{static_cast<uint32_t>(message.size()), stream,
                            Checksum(stream, message)};
  RETURN_IF_ERROR(state_->Compress(BytesOf(header), ZSTD_e_continue));
  return state_->Compress(message, ZSTD_e_flush);
}

Status RecordingWriter::Finish() { return state_->Compress("", ZSTD_e_end); }

struct RecordingReader::State {
  std::string path;
  Fd fd;
  RecordingShape shape;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string compressed = std::string(ZSTD_DStreamInSize(), '\0');
  ZSTD_inBuffer in{};
  bool frame_ended = false;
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
      if (in.pos + out.pos != before) frame_ended = hint == 0;
      if (out.pos < size && in.pos == in.size) {
        const auto got = ReadUpTo(fd.get(), compressed.data(), compressed.size());
        if (!got.ok()) return WithContext(got.status(), path);
        if (*got == 0) break;
        in = {compressed.data(), *got, 0};
      }
    }
    return out.pos;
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
  }
  return std::unique_ptr<RecordingReader>(new RecordingReader(std::move(state)));
}

StatusOr<std::optional<RecordingReader::Record>> RecordingReader::Next() {
  State& state = *state_;
  if (state.ended) return std::nullopt;
  RecordHeader header{};
  ASSIGN_OR_RETURN(size_t got, state.Decompress(&header, sizeof(header)));
  if (got < sizeof(header)) return state.End(got == 0 && state.frame_ended);
  if ((state.damaged = header.size > kMaxMessageBytes)) return state.End(false);
  state.message.resize(header.size);
  ASSIGN_OR_RETURN(got, state.Decompress(state.message.data(), header.size));
  if (got < header.size) return state.End(false);
  state.damaged = Checksum(header.stream, state.message) != header.checksum;
  if (state.damaged) return state.End(false);
  return Record{header.stream, state.message};
}

RecordingShape RecordingReader::shape() const { return state_->shape; }
const std::string& RecordingReader::warning() const { return state_->warning; }

Status EndsBeforeHeader(const std::string& path) {
  return Corrupt("{} is cut short or damaged before its header, so it holds no results", path);
}

StatusOr<std::string> ReplayRecording(const std::string& path, Consumer& consumer) {
  ASSIGN_OR_RETURN(const auto recording, RecordingReader::Open(path));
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
