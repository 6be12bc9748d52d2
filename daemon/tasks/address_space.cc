#include "daemon/tasks/address_space.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace tracerd::inline tasks {
namespace {

// A chunk has at least this many mappings, unless it is the only one, and under twice as many.
constexpr size_t kChunkSize = 32;
constexpr size_t kLeastToSurvey = 4096;
// How many mappings are kept beyond those that a survey confirmed. A survey of an unreadable
// process confirms none.
constexpr size_t kMaxUnconfirmed = 65536;

uint64_t NextLifetime() {
  static std::atomic<uint64_t> last{0};
  return ++last;
}

void Overlay(std::vector<Mapping>& mappings, const Mapping& mapping) {
  const auto first = std::partition_point(mappings.begin(), mappings.end(),
                                          [&](const Mapping& m) { return m.end <= mapping.start; });
  const auto last = std::partition_point(first, mappings.end(),
                                         [&](const Mapping& m) { return m.start < mapping.end; });
  std::vector<Mapping> pieces;
  if (first != last && first->start < mapping.start) {
    pieces.emplace_back(*first).end = mapping.start;
  }
  pieces.push_back(mapping);
  if (first != last && std::prev(last)->end > mapping.end) {
    Mapping& rest = pieces.emplace_back(*std::prev(last));
    rest.file_offset = rest.FileOffset(mapping.end);
    rest.start = mapping.end;
  }
  mappings.insert(mappings.erase(first, last), std::make_move_iterator(pieces.begin()),
                  std::make_move_iterator(pieces.end()));
}

template <typename ChunkIterator>
std::vector<Mapping> Flatten(ChunkIterator first, ChunkIterator last) {
  std::vector<Mapping> mappings;
  for (; first != last; ++first) {
    mappings.insert(mappings.end(), (*first)->mappings.begin(), (*first)->mappings.end());
  }
  return mappings;
}

}  // namespace

bool MappingSurvey::ShowsGone(const Mapping& mapping) const {
  if (ranges.empty() || mapping.time_ns >= start_ns) return false;
  const auto next = std::partition_point(ranges.begin(), ranges.end(),
                                         [&](const Range& r) { return r.end <= mapping.start; });
  return next == ranges.end() || next->start >= mapping.end;
}

AddressSpace::AddressSpace(pid_t pid, std::shared_ptr<const Fd> root, ByteTally tally)
    : AddressSpace(pid, NextLifetime(), std::move(root), std::move(tally)) {}

AddressSpace AddressSpace::ForkedAs(pid_t pid) const {
  AddressSpace child = *this;
  child.pid_ = pid;
  child.lifetime_ = NextLifetime();
  child.survey_ = nullptr;
  return child;
}

AddressSpace AddressSpace::WithOnly(const Mapping& mapping) const {
  AddressSpace part(pid_, lifetime_, root_, nullptr);
  part.Map(mapping);
  return part;
}

void AddressSpace::Map(const Mapping& mapping) {
  if (mapping.start >= mapping.end) return;
  auto first = std::partition_point(chunks_.begin(), chunks_.end(), [&](const Chunk& c) {
    return c->mappings.back().end <= mapping.start;
  });
  auto last = std::partition_point(first, chunks_.end(), [&](const Chunk& c) {
    return c->mappings.front().start < mapping.end;
  });
  // Include an untouched neighbouring chunk, so that the result has enough mappings for a chunk.
  if (first != chunks_.begin()) {
    --first;
  } else if (last != chunks_.end()) {
    ++last;
  }
  std::vector<Mapping> mappings = Flatten(first, last);
  Overlay(mappings, mapping);
  Replace(first, last, std::move(mappings));
  if (survey_ != nullptr && mapping.time_ns >= survey_->end_ns) Weed();
}

void AddressSpace::Replace(ChunkIterator first, ChunkIterator last, std::vector<Mapping> mappings) {
  for (auto chunk = first; chunk != last; ++chunk) size_ -= (*chunk)->mappings.size();
  size_ += mappings.size();

  std::vector<Chunk> parts(mappings.empty() ? 0
                                            : std::max<size_t>(mappings.size() / kChunkSize, 1));
  const auto start_of = [&](size_t part) {
    return std::make_move_iterator(mappings.data() + mappings.size() * part / parts.size());
  };
  for (size_t part = 0; part < parts.size(); ++part) {
    auto chunk = std::make_shared<Neighbours>();
    chunk->mappings.assign(start_of(part), start_of(part + 1));
    chunk->bytes = TalliedBytes(index_bytes_.tally(), chunk->mappings.size() * sizeof(Mapping));
    parts[part] = std::move(chunk);
  }
  chunks_.insert(chunks_.erase(first, last), parts.begin(), parts.end());
  index_bytes_.Set(IndexBytes());
}

const Mapping* AddressSpace::Find(uint64_t address) const {
  const auto chunk = std::partition_point(chunks_.begin(), chunks_.end(), [&](const Chunk& c) {
    return c->mappings.back().end <= address;
  });
  if (chunk == chunks_.end()) return nullptr;
  const auto found = std::partition_point((*chunk)->mappings.begin(), (*chunk)->mappings.end(),
                                          [&](const Mapping& m) { return m.end <= address; });
  return found->Contains(address) ? &*found : nullptr;
}

std::shared_ptr<const MappedFile> AddressSpace::FirstFile() const {
  for (const Chunk& chunk : chunks_) {
    for (const Mapping& mapping : chunk->mappings) {
      if (mapping.file->kind() == MappedFile::kFile) return mapping.file;
    }
  }
  return nullptr;
}

std::vector<Mapping> AddressSpace::List() const { return Flatten(chunks_.begin(), chunks_.end()); }

bool AddressSpace::NeedsSurvey() const {
  return survey_ == nullptr && size_ >= std::max(kLeastToSurvey, 2 * surveyed_size_);
}

void AddressSpace::set_survey(MappingSurvey survey) {
  survey_ = std::make_shared<MappingSurvey>(std::move(survey));
}

void AddressSpace::Weed() {
  const std::shared_ptr<const MappingSurvey> survey = std::exchange(survey_, nullptr);
  std::vector<Mapping> kept = List();
  std::erase_if(kept, [&](const Mapping& m) { return survey->ShowsGone(m); });
  const size_t most = survey->ranges.size() + kMaxUnconfirmed;
  if (kept.size() > most) {
    // Too many: drop anonymous memory, and keep the program and its libraries.
    std::erase_if(kept, [](const Mapping& m) { return m.file->kind() == MappedFile::kAnonymous; });
  }
  if (kept.size() > most) kept.clear();
  surveyed_size_ = kept.size();
  if (kept.size() != size_) Replace(chunks_.begin(), chunks_.end(), std::move(kept));
}

}  // namespace tracerd::inline tasks
