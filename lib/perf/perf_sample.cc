#include "lib/perf/perf_sample.h"

#include <bit>
#include <cstring>

namespace tracerd::inline perf_records {
namespace {

// Reads a record word by word. Past its end it gives zeros, and remembers that it did.
class Words {
 public:
  explicit Words(std::span<const uint64_t> words) : rest_(words) {}

  uint64_t Peek() const { return rest_.empty() ? 0 : rest_.front(); }
  uint64_t Next() {
    const uint64_t word = Peek();
    Take(1);
    return word;
  }
  std::span<const uint64_t> Take(uint64_t count) {
    if (count > rest_.size()) [[unlikely]] {
      overran_ = true;
      return rest_ = {};
    }
    const auto taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }
  bool overran() const { return overran_; }

 private:
  std::span<const uint64_t> rest_;
  bool overran_ = false;
};

std::string_view AsBytes(std::span<const uint64_t> words) {
  return {reinterpret_cast<const char*>(words.data()), words.size_bytes()};
}

std::span<const uint64_t> TakeRead(uint64_t format, Words& words) {
  const int times =
      std::popcount(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
  const int each = 1 + std::popcount(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
  if (!(format & PERF_FORMAT_GROUP)) return words.Take(times + each);
  return words.Take(1 + times + std::min<uint64_t>(words.Peek(), UINT16_MAX) * each);
}

// Guests' frames and the like belong to neither part.
void SplitCallchain(std::span<const uint64_t> chain, PerfSample& sample) {
  sample.kernel_chain = sample.user_chain = {};
  for (size_t marker = 0, end = 0; marker < chain.size(); marker = end) {
    for (end = marker + 1; end < chain.size() && chain[end] < PERF_CONTEXT_MAX;) ++end;
    const auto frames = chain.subspan(marker + 1, end - marker - 1);
    if (chain[marker] == PERF_CONTEXT_KERNEL) sample.kernel_chain = frames;
    if (chain[marker] == PERF_CONTEXT_USER) sample.user_chain = frames;
  }
}

// A 32-bit size, then that many bytes, which the kernel has padded to end on a word.
std::string_view TakeRaw(Words& words) {
  const uint64_t bytes = static_cast<uint32_t>(words.Peek());
  const std::string_view all = AsBytes(words.Take((sizeof(uint32_t) + bytes + 7) / 8));
  return all.empty() ? all : std::string_view(all.data() + sizeof(uint32_t), bytes);
}

std::string_view TakeStack(Words& words) {
  const uint64_t reserved = words.Next();
  if (reserved == 0) return {};
  const std::string_view all = AsBytes(words.Take(reserved / 8));
  return all.substr(0, words.Next());
}

// A count, perhaps an index, and three words for each branch, or four with its counters.
void SkipBranches(uint64_t branch_type, Words& words) {
  // PERF_SAMPLE_BRANCH_COUNTERS, of Linux 6.8.
  constexpr uint64_t kWithCounters = 1 << 19;
  const uint64_t branches = std::min<uint64_t>(words.Next(), UINT16_MAX);
  if (branch_type & PERF_SAMPLE_BRANCH_HW_INDEX) words.Next();
  words.Take(branches * (branch_type & kWithCounters ? 4 : 3));
}

void ParseRareFields(const perf_event_attr& attr, Words& words, PerfSample& sample) {
  const uint64_t type = attr.sample_type;
  if (type & PERF_SAMPLE_BRANCH_STACK) SkipBranches(attr.branch_sample_type, words);
  if (type & PERF_SAMPLE_REGS_USER) {
    sample.user_abi = words.Next();
    sample.user_registers = words.Take(sample.user_abi ? std::popcount(attr.sample_regs_user) : 0);
  }
  if (type & PERF_SAMPLE_STACK_USER) sample.user_stack = TakeStack(words);
  if (type & PERF_SAMPLE_WEIGHT_TYPE) sample.weight = words.Next();
  if (type & PERF_SAMPLE_DATA_SRC) sample.data_source = words.Next();
  if (type & PERF_SAMPLE_TRANSACTION) words.Next();
  if (type & PERF_SAMPLE_REGS_INTR) {
    sample.interrupt_abi = words.Next();
    sample.interrupt_registers =
        words.Take(sample.interrupt_abi ? std::popcount(attr.sample_regs_intr) : 0);
  }
  if (type & PERF_SAMPLE_PHYS_ADDR) sample.physical_address = words.Next();
  if (type & PERF_SAMPLE_CGROUP) sample.cgroup = words.Next();
  if (type & PERF_SAMPLE_DATA_PAGE_SIZE) words.Next();
  if (type & PERF_SAMPLE_CODE_PAGE_SIZE) words.Next();
}

}  // namespace

bool ParseSample(const perf_event_attr& attr, std::span<const uint64_t> record,
                 PerfSample& sample) {
  static_assert(std::endian::native == std::endian::little);
  Words words(record);
  const auto header = std::bit_cast<perf_event_header>(words.Next());
  sample.in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;

  const uint64_t type = attr.sample_type;
  if (type & PERF_SAMPLE_IDENTIFIER) words.Next();
  if (type & PERF_SAMPLE_IP) sample.ip = words.Next();
  if (type & PERF_SAMPLE_TID) {
    const uint64_t ids = words.Next();
    sample.pid = static_cast<pid_t>(ids);
    sample.tid = static_cast<pid_t>(ids >> 32);
  }
  if (type & PERF_SAMPLE_TIME) sample.time_ns = words.Next();
  if (type & PERF_SAMPLE_ADDR) sample.address = words.Next();
  if (type & PERF_SAMPLE_ID) words.Next();
  if (type & PERF_SAMPLE_STREAM_ID) words.Next();
  if (type & PERF_SAMPLE_CPU) sample.cpu = static_cast<uint32_t>(words.Next());
  if (type & PERF_SAMPLE_PERIOD) sample.period = words.Next();
  if (type & PERF_SAMPLE_READ) sample.read = TakeRead(attr.read_format, words);
  if (type & PERF_SAMPLE_CALLCHAIN) SplitCallchain(words.Take(words.Next()), sample);
  if (type & PERF_SAMPLE_RAW) sample.raw = TakeRaw(words);
  if ((type & ~PERF_SAMPLE_IDENTIFIER) >= PERF_SAMPLE_BRANCH_STACK) {
    ParseRareFields(attr, words, sample);
  }
  return !words.overran();
}

}  // namespace tracerd::inline perf_records
