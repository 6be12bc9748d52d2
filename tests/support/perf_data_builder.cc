#include "tests/support/perf_data_builder.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

namespace tracerd::rig {
namespace {

constexpr uint64_t kFirstId = 100;
constexpr uint64_t kHeaderBytes = 104;

std::string Terminated(std::string_view text) { return std::string(text) + '\0'; }
std::string Sized(std::string_view bytes) {
  return PackedBytes(uint64_t{bytes.size()}) + std::string(bytes);
}

}  // namespace

std::string PerfRecordBytes(uint32_t type, std::string_view body, uint16_t misc) {
  return PackedBytes(type, misc, static_cast<uint16_t>(8 + body.size())) + std::string(body);
}

perf_event_attr& PerfDataBuilder::AddEvent(uint32_t type, uint64_t config) {
  perf_event_attr& attr = events_.emplace_back();
  attr.type = type;
  attr.size = sizeof(attr);
  attr.config = config;
  attr.sample_period = 1;
  attr.sample_type = sample_type_;
  attr.sample_id_all = true;
  return attr;
}

void PerfDataBuilder::AddFormat(std::string_view format) { formats_.emplace_back(format); }

std::string PerfDataBuilder::If(uint64_t field, uint64_t value) const {
  return sample_type_ & field ? PackedBytes(value) : "";
}

void PerfDataBuilder::Sample(const WrittenSample& sample) {
  const uint64_t id = kFirstId + sample.event;
  records += PerfRecordBytes(PERF_RECORD_SAMPLE,
                             If(PERF_SAMPLE_IDENTIFIER, id) +
                                 PackedBytes(sample.ip, sample.pid, sample.pid, sample.time_ns) +
                                 If(PERF_SAMPLE_ADDR, 1) + If(PERF_SAMPLE_ID, id) +
                                 If(PERF_SAMPLE_STREAM_ID, 2) + If(PERF_SAMPLE_CPU, 3) +
                                 PackedBytes(sample.period) + sample.rest,
                             sample.ip >> 63 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
}

void PerfDataBuilder::Other(uint32_t type, uint64_t time_ns, std::string body, uint16_t misc) {
  body.resize((body.size() + 7) / 8 * 8);
  records += PerfRecordBytes(type,
                             body + PackedBytes(uint64_t{0}, time_ns) +
                                 If(PERF_SAMPLE_ID, kFirstId) + If(PERF_SAMPLE_STREAM_ID, 2) +
                                 If(PERF_SAMPLE_CPU, 3) + If(PERF_SAMPLE_IDENTIFIER, kFirstId),
                             misc);
}

void PerfDataBuilder::Exec(uint64_t time_ns, uint32_t pid, std::string_view comm) {
  Other(PERF_RECORD_COMM, time_ns, PackedBytes(pid, pid) + Terminated(comm),
        PERF_RECORD_MISC_COMM_EXEC);
}

void PerfDataBuilder::Fork(uint64_t time_ns, uint32_t pid, uint32_t parent) {
  Other(PERF_RECORD_FORK, time_ns, PackedBytes(pid, parent, pid, parent, time_ns));
}

void PerfDataBuilder::Map(uint64_t time_ns, uint32_t pid, uint64_t start, uint64_t size,
                          uint64_t offset, std::string_view path) {
  Other(PERF_RECORD_MMAP2, time_ns,
        PackedBytes(pid, pid, start, size, offset) + std::string(24, '\0') +
            PackedBytes(PROT_READ | PROT_EXEC, MAP_PRIVATE) + Terminated(path),
        start >> 63 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
}

void PerfDataBuilder::EndRound() { records += PerfRecordBytes(kFinishedRoundRecord, ""); }

std::string PerfDataBuilder::Data(size_t piece_bytes) const {
  if (piece_bytes == 0) return records;
  std::string compressed(ZSTD_compressBound(records.size()), '\0');
  compressed.resize(
      ZSTD_compress(compressed.data(), compressed.size(), records.data(), records.size(), 1));
  std::string data;
  for (size_t at = 0; at < compressed.size(); at += piece_bytes) {
    // The older kind of record and the newer take turns.
    const std::string piece = compressed.substr(at, piece_bytes);
    data += at / piece_bytes % 2 == 0
                ? PerfRecordBytes(kCompressedRecord, piece)
                : PerfRecordBytes(kAlignedCompressedRecord,
                                  Sized(piece) + std::string(-piece.size() % 8, '\0'));
  }
  return data;
}

std::string PerfDataBuilder::TracingData() const {
  std::string data = Terminated("\x17\x08\x44tracing0.6") + PackedBytes('\0', '\x08', 4096) +
                     Terminated("header_page") + Sized("") + Terminated("header_event") +
                     Sized("") + PackedBytes(0, 1) + Terminated("test") +
                     PackedBytes(static_cast<uint32_t>(formats_.size()));
  for (const std::string& format : formats_) data += Sized(format);
  return data + PackedBytes(0, 0);
}

std::string PerfDataBuilder::AsFile(size_t piece_bytes) const {
  std::string ids;
  std::string attrs;
  for (size_t i = 0; i < events_.size(); ++i) {
    attrs += PackedBytes(events_[i], kHeaderBytes + ids.size(), sizeof(uint64_t));
    ids += PackedBytes(kFirstId + i);
  }
  const std::string data = Data(piece_bytes);
  const std::string formats = TracingData();
  const uint64_t data_offset = kHeaderBytes + ids.size() + attrs.size();
  std::string header = "PERFILE2" + PackedBytes(kHeaderBytes, sizeof(perf_event_attr) + 16,
                                                kHeaderBytes + ids.size(), attrs.size(),
                                                data_offset, data.size(), 0UL, 0UL, 1UL << 1);
  header.resize(kHeaderBytes);
  return header + ids + attrs + data + PackedBytes(data_offset + data.size() + 16, formats.size()) +
         formats;
}

std::string PerfDataBuilder::AsPipe(size_t piece_bytes) const {
  std::string bytes = "PERFILE2" + PackedBytes(uint64_t{16});
  for (size_t i = 0; i < events_.size(); ++i) {
    bytes += PerfRecordBytes(kAttrRecord, PackedBytes(events_[i], kFirstId + i));
  }
  const std::string formats = TracingData();
  return bytes + PerfRecordBytes(kTracingDataRecord, PackedBytes(formats.size())) + formats +
         Data(piece_bytes);
}

StatusOr<binary::Binary*> OneBinary::FindBinary(const PerfRun& /*run*/,
                                                const FileIdentity& /*file*/) {
  if (binary_ == nullptr) return NotFound("there is none");
  return binary_;
}

StatusOr<LocalKernel> OneBinary::FindKernel(const PerfRun& /*run*/,
                                            const RecordedMapping& /*kernel*/,
                                            const std::string& /*build_id*/) {
  if (kallsyms.empty()) return NotFound("there is none");
  return LocalKernel{KernelSymbols::Parse(kallsyms), shift};
}

StatusOr<std::vector<v1::StreamMessage>> ConvertBytes(std::string_view bytes, LocalCode& code,
                                                      TracepointRows tracepoints) {
  Fd file(memfd_create("perf.data", MFD_CLOEXEC));
  RETURN_IF_ERROR(WriteAll(file.get(), bytes));
  lseek(file.get(), 0, SEEK_SET);
  std::vector<v1::StreamMessage> messages;
  RETURN_IF_ERROR(
      ConvertPerfData(std::move(file), "perf.data", code, tracepoints, [&](const auto& message) {
        messages.push_back(message);
        return OkStatus();
      }));
  return messages;
}

}  // namespace tracerd::rig
