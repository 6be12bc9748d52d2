// Keeps the records that a SampleHook's programs write to one ring, until their sample comes.
#pragma once

#include <array>
#include <cstring>
#include <vector>

#include "bpf/sample_hook.h"
#include "lib/perf/perf_sample.h"

namespace tracerd::inline perf {

class HookRecords {
 public:
  // `record` is a sample of the hook's output event.
  void Add(const PerfSample& record) {
    const uint32_t kind = KindOf(record);
    if (kind >= HOOK_RECORD_KINDS) return;
    // The sample of an earlier record may have been lost or filtered out.
    if (record.tid != tid_ || kind <= last_kind_) Clear();
    tid_ = record.tid;
    last_kind_ = kind;
    Keep(record, words_[kind]);
  }

  // Takes the place of the records so far, if `record` is one that follows its sample.
  bool AddFollowing(const PerfSample& record) {
    if (KindOf(record) != HOOK_RUNTIME_AFTER) return false;
    Clear();
    tid_ = record.tid;
    Keep(record, words_[HOOK_RUNTIME]);
    return true;
  }

  // The sample's views are valid until Clear or Add.
  void Join(PerfSample& sample, bool is_hooked) {
    if (!is_hooked || sample.tid != tid_) Clear();
    sample.red_zone = words_[HOOK_RED_ZONE];
    sample.capture = words_[HOOK_RUNTIME];
  }

  void Clear() {
    for (std::vector<uint64_t>& words : words_) words.clear();
  }

 private:
  static uint32_t KindOf(const PerfSample& record) {
    uint32_t kind = HOOK_RECORD_KINDS;
    if (record.raw.size() >= sizeof(kind)) std::memcpy(&kind, record.raw.data(), sizeof(kind));
    return kind;
  }

  // The kind ends on a word, since the four bytes of the record's size precede it.
  static void Keep(const PerfSample& record, std::vector<uint64_t>& words) {
    const auto* first = reinterpret_cast<const uint64_t*>(record.raw.data() + sizeof(uint32_t));
    words.assign(first, first + record.raw.size() / 8);
  }

  pid_t tid_ = 0;
  uint32_t last_kind_ = 0;
  std::array<std::vector<uint64_t>, HOOK_RECORD_KINDS> words_;
};

}  // namespace tracerd::inline perf
