#include "daemon/tasks/address_space.h"

#include <algorithm>
#include <atomic>

namespace tracerd {
namespace {

// A chunk has at least this many mappings, unless it is the only one, and under twice as many.
constexpr size_t kChunkSize = 32;
constexpr size_t kLeastToRefresh = 4096;
// A process that has exited cannot be read, and its last samples still need their names.
constexpr size_t kMostUnconfirmed = 65536;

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
  for (; first != last; ++first)
    mappings.insert(mappings.end(), (*first)->begin(), (*first)->end());
  return mappings;
}

}  // namespace

AddressSpace::AddressSpace(pid_t pid, std::shared_ptr<const Fd> root)
    : AddressSpace(pid, NextLifetime(), std::move(root)) {}

AddressSpace AddressSpace::ForkedAs(pid_t pid) const {
  AddressSpace child = *this;
  child.pid_ = pid;
  child.lifetime_ = NextLifetime();
  return child;
}

AddressSpace AddressSpace::WithOnly(const Mapping& mapping) const {
  AddressSpace part(pid_, lifetime_, root_);
  part.Map(mapping);
  return part;
}

void AddressSpace::Map(const Mapping& mapping) {
  if (mapping.start >= mapping.end) return;
  auto first = std::partition_point(chunks_.begin(), chunks_.end(),
                                    [&](const Chunk& c) { return c->back().end <= mapping.start; });
  auto last = std::partition_point(first, chunks_.end(),
                                   [&](const Chunk& c) { return c->front().start < mapping.end; });
  // With an untouched neighbour, what is left fills a chunk.
  if (first != chunks_.begin()) {
    --first;
  } else if (last != chunks_.end()) {
    ++last;
  }
  std::vector<Mapping> mappings = Flatten(first, last);
  size_ -= mappings.size();
  Overlay(mappings, mapping);
  size_ += mappings.size();

  std::vector<Chunk> parts(std::max<size_t>(mappings.size() / kChunkSize, 1));
  const auto start_of = [&](size_t part) {
    return std::make_move_iterator(mappings.data() + mappings.size() * part / parts.size());
  };
  for (size_t part = 0; part < parts.size(); ++part) {
    parts[part] = std::make_shared<std::vector<Mapping>>(start_of(part), start_of(part + 1));
  }
  chunks_.insert(chunks_.erase(first, last), parts.begin(), parts.end());
}

const Mapping* AddressSpace::Find(uint64_t address) const {
  const auto chunk = std::partition_point(chunks_.begin(), chunks_.end(),
                                          [&](const Chunk& c) { return c->back().end <= address; });
  if (chunk == chunks_.end()) return nullptr;
  const auto found = std::partition_point((*chunk)->begin(), (*chunk)->end(),
                                          [&](const Mapping& m) { return m.end <= address; });
  return found->Contains(address) ? &*found : nullptr;
}

std::vector<Mapping> AddressSpace::List() const { return Flatten(chunks_.begin(), chunks_.end()); }

bool AddressSpace::NeedsRefresh() const {
  return size_ >= std::max(kLeastToRefresh, 2 * size_at_refresh_);
}

void AddressSpace::Refresh(const AddressSpace& current) {
  if (current.size_ != 0 || size_ >= kMostUnconfirmed) {
    chunks_ = current.chunks_;
    size_ = current.size_;
  }
  size_at_refresh_ = size_;
}

}  // namespace tracerd
