#include "daemon/kernel/tracefs/instance_reader.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "daemon/host/kernel_files.h"
#include "daemon/kernel/tracefs/tracepoints.h"
#include "lib/base/text.h"

namespace tracerd::inline tracefs {
namespace {

// Small enough that pages are decoded while they are still in the CPU's cache.
constexpr size_t kChunkBytes = 64 << 10;
constexpr size_t kMaxChunkPages = 16;
// Beyond two for each CPU.
constexpr size_t kMaxHeldChunks = 16;
// A virtual CPU can be stopped for long between an event and its stack.
constexpr uint64_t kStackPatienceNs = kSecond;
constexpr int kMaxFinalDrains = 200;

StatusOr<size_t> ReadPageSize(const Instance& instance) {
  ASSIGN_OR_RETURN(const std::string header, instance.Read("events/header_page"));
  for (const std::string_view line : Lines(header)) {
    const StatusOr<EventField> field = ParseEventField(line);
    if (field.ok() && field->name == "data" && field->offset == 16) return 16 + field->size;
  }
  return Unsupported("this kernel's trace pages are not laid out as a 64-bit kernel's are");
}

StatusOr<StackLayout> ReadStackLayout() {
  ASSIGN_OR_RETURN(const EventFormat format, LoadEventFormat({"ftrace", "kernel_stack"}));
  const EventField* depth = format.Find("size");
  const EventField* callers = format.Find("caller");
  if (depth == nullptr || callers == nullptr || depth->offset + 4 > callers->offset) {
    return Unsupported("this kernel's stack records have an unknown layout");
  }
  return StackLayout{static_cast<uint16_t>(format.id), depth->offset, callers->offset};
}

}  // namespace

bool IsPassingBufferError(int error) {
  return error == ENOMEM || error == EBUSY || error == ENODEV;
}

StatusOr<std::unique_ptr<InstanceReader>> InstanceReader::Create(const Instance& instance,
                                                                 bool with_stacks) {
  std::unique_ptr<InstanceReader> reader(new InstanceReader(instance));
  ASSIGN_OR_RETURN(reader->page_size_, ReadPageSize(instance));
  reader->chunk_pages_ = std::clamp<size_t>(kChunkBytes / reader->page_size_, 1, kMaxChunkPages);
  if (with_stacks) {
    ASSIGN_OR_RETURN(reader->stacks_, ReadStackLayout());
  }
  return reader;
}

Status InstanceReader::AddCpu(uint32_t cpu) {
  ASSIGN_OR_RETURN(Fd pipe,
                   OpenAt(instance_.directory(), fmt::format("per_cpu/cpu{}/trace_pipe_raw", cpu),
                          O_RDONLY | O_NONBLOCK));
  const auto count_lost = [this, cpu] {
    return ReadStatistic(cpu, {"overrun", "commit overrun", "dropped events"});
  };
  cpus_.push_back(
      std::make_unique<Cpu>(Cpu{cpu, std::move(pipe), CpuStream(cpu, stacks_, count_lost)}));
  return OkStatus();
}

void InstanceReader::AddWakeups(std::vector<int>& fds) const {
  for (const auto& cpu : cpus_) {
    // An unreadable pipe polls ready at once, which would make a busy loop.
    if (!cpu->unreadable) fds.push_back(cpu->pipe.get());
  }
}

Status InstanceReader::Drain(uint64_t now_ns, uint64_t slack_ns, RecordSink& sink) {
  for (const auto& cpu : cpus_) cpu->caught_up = cpu->stream.last_ns() > now_ns;
  // Reading only the CPU that holds the others up keeps memory small, however long the backlog.
  for (Cpu* behind = FurthestBehind();;) {
    if (behind != nullptr) RETURN_IF_ERROR(ReadChunk(*behind, now_ns));
    behind = FurthestBehind();
    const bool flooded = held_chunks_ > kMaxHeldChunks + 2 * cpus_.size();
    const uint64_t settled_ns = flooded ? now_ns : SettledTime(now_ns, slack_ns);
    if (behind == nullptr) {
      PassOn(settled_ns, sink);
      return OkStatus();
    }
    // Its last event waits, since the stack may be on the next page.
    if (behind->stream.last_ns() > watermark_ns()) {
      PassOn(std::min(settled_ns, behind->stream.last_ns() - 1), sink);
    }
  }
}

uint64_t InstanceReader::SettledTime(uint64_t now_ns, uint64_t slack_ns) const {
  uint64_t settled_ns = now_ns - slack_ns;
  for (const auto& cpu : cpus_) {
    const uint64_t since_ns = cpu->stream.AwaitsStackSince();
    if (since_ns <= settled_ns && now_ns - since_ns < kStackPatienceNs) settled_ns = since_ns - 1;
  }
  return settled_ns;
}

Status InstanceReader::Finish(RecordSink& sink) {
  // A writer that began just before recording went off counts as an entry before it can be read.
  const auto has_entries = [&](const auto& cpu) { return HasEntries(cpu->id); };
  for (int drains = 0; drains < kMaxFinalDrains; ++drains) {
    RETURN_IF_ERROR(Drain(NowNs(), 0, sink));
    if (std::ranges::none_of(cpus_, has_entries)) break;
    usleep(1000);
  }
  PassOn(kNever, sink);
  for (const auto& cpu : cpus_) {
    cpu->stream.Reconcile(watermark_ns(), sink);
    if (const uint64_t unread = ReadStatistic(cpu->id, {"entries"})) {
      sink.OnLoss(cpu->id, watermark_ns(), unread);
    }
  }
  return OkStatus();
}

InstanceReader::Cpu* InstanceReader::FurthestBehind() {
  Cpu* behind = nullptr;
  for (const auto& cpu : cpus_) {
    if (!cpu->caught_up &&
        (behind == nullptr || cpu->stream.last_ns() < behind->stream.last_ns())) {
      behind = cpu.get();
    }
  }
  return behind;
}

Status InstanceReader::ReadChunk(Cpu& cpu, uint64_t now_ns) {
  if (spare_chunks_.empty()) {
    spare_chunks_.push_back(std::make_unique_for_overwrite<char[]>(chunk_pages_ * page_size_));
  }
  char* const bytes = spare_chunks_.back().get();
  // A read gives one page, but readv repeats it for each buffer, until there is no more.
  std::array<iovec, kMaxChunkPages> buffers{};
  for (size_t i = 0; i < chunk_pages_; ++i) buffers[i] = {bytes + i * page_size_, page_size_};
  const ssize_t size = readv(cpu.pipe.get(), buffers.data(), static_cast<int>(chunk_pages_));
  if (size < 0 && errno == EINTR) return OkStatus();
  cpu.unreadable = size < 0 && IsPassingBufferError(errno);
  if (size < 0 && errno != EAGAIN && !cpu.unreadable)
    return ErrnoError(errno, "cannot read the buffer of CPU {}", cpu.id);

  const std::string_view pages(bytes, std::max<ssize_t>(size, 0));
  for (size_t at = 0; at < pages.size(); at += page_size_) {
    if (!cpu.stream.AddPage(pages.substr(at, page_size_))) {
      return Corrupt("the kernel gave a damaged trace page for CPU {}", cpu.id);
    }
  }
  cpu.caught_up = pages.size() < chunk_pages_ * page_size_ || cpu.stream.last_ns() > now_ns;
  if (!pages.empty()) {
    cpu.chunks.push_back({std::move(spare_chunks_.back()), cpu.stream.added()});
    spare_chunks_.pop_back();
    ++held_chunks_;
  }
  return OkStatus();
}

void InstanceReader::PassOn(uint64_t watermark_ns, RecordSink& sink) {
  CpuStream* running = nullptr;
  merge_.Run(
      cpus_.size(), watermark_ns, [&](size_t cpu) { return cpus_[cpu]->stream.NextTime(); },
      [&](size_t cpu, bool /*late*/) {
        CpuStream* stream = &cpus_[cpu]->stream;
        if (stream != running && running != nullptr) running->PassTaken(sink);
        running = stream;
        stream->Take();
      });
  if (running != nullptr) running->PassTaken(sink);

  for (const auto& cpu : cpus_) {
    while (!cpu->chunks.empty() && cpu->chunks.front().end_event <= cpu->stream.passed()) {
      spare_chunks_.push_back(std::move(cpu->chunks.front().bytes));
      cpu->chunks.pop_front();
      --held_chunks_;
    }
  }
}

// The sum of those lines of the CPU's `stats`.
uint64_t InstanceReader::ReadStatistic(uint32_t cpu,
                                       std::initializer_list<std::string_view> names) const {
  const std::string text = instance_.Read(fmt::format("per_cpu/cpu{}/stats", cpu)).value_or("");
  uint64_t sum = 0;
  for (const std::string_view name : names) {
    sum += ParseInteger<uint64_t>(ValueOfKey(text, name)).value_or(0);
  }
  return sum;
}

}  // namespace tracerd::inline tracefs
