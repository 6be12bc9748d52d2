// A stream as its reader sees it: rows, and the definitions that their ids refer to.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lib/base/status.h"
#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline stream {

// One session on one host. A reader can have several: many hosts, or repeats of a command.
struct StreamInfo {
  size_t index = 0;
  v1::Header header;
  // The name to label rows with; empty unless several hosts are read at once.
  std::string host;
};

// Lets a consumer attach its own data (a print plan, a table of ids) to a schema or segment. The
// data is found without a hash lookup, and freed with the segment.
class DerivedState {
 public:
  // The T that belongs to `owner`, constructed from `args` on first use. Each owner must always ask
  // for the same T.
  template <typename T, typename... Args>
  T& State(const void* owner, Args&&... args) const {
    for (const auto& [key, state] : states_) {
      if (key == owner) return *static_cast<T*>(state.get());
    }
    auto state = std::make_shared<T>(std::forward<Args>(args)...);
    states_.emplace_back(owner, state);
    return *state;
  }

 private:
  mutable std::vector<std::pair<const void*, std::shared_ptr<void>>> states_;
};

inline constexpr int kNoField = -1;

class RowSchema : public DerivedState {
 public:
  explicit RowSchema(v1::Schema proto) : proto_(std::move(proto)) {}

  const v1::Schema& proto() const { return proto_; }
  const std::string& type() const { return proto_.type(); }
  const std::string& name() const { return proto_.name(); }

  // The index of the first field of that name, or kNoField. Context fields come first.
  int Field(std::string_view name) const;
  // Like Field, but skips context fields, so that it finds an event's own `pid`.
  int OwnField(std::string_view name) const;

 private:
  v1::Schema proto_;
};

// The definitions (schemas, strings, frames, stacks) that one source's rows refer to by id. An id
// that is 0 or undefined gives an empty value, so a damaged file cannot crash a consumer.
class Segment : public DerivedState {
 public:
  Segment(const StreamInfo& stream, uint32_t source) : stream_(stream), source_(source) {}

  Status Define(const v1::Definitions& definitions);

  const StreamInfo& stream() const { return stream_; }
  uint32_t source() const { return source_; }
  const v1::SourceSpec& spec() const;
  const v1::Grant& grant() const;

  std::string_view text(uint64_t id) const {
    return id - 1 < strings_.size() ? strings_[id - 1] : std::string_view();
  }
  const v1::Module& module(uint64_t id) const { return At(kept_.modules(), id); }
  const v1::Frame& frame(uint64_t id) const { return At(kept_.frames(), id); }
  const v1::Stack& stack(uint64_t id) const { return At(kept_.stacks(), id); }
  const v1::TaskLabels& labels(uint64_t id) const { return At(kept_.labels(), id); }
  const RowSchema* schema(uint64_t id) const {
    return id - 1 < schemas_.size() ? &schemas_[id - 1] : nullptr;
  }
  // The highest ids so far, to size tables that are indexed by id.
  size_t strings() const { return strings_.size(); }
  size_t frames() const { return kept_.frames_size(); }
  size_t stacks() const { return kept_.stacks_size(); }

  // The symbol that covers `address`, and the constant text at it; null if there is none.
  const v1::KernelSymbol* kernel_symbol(uint64_t address) const;
  const std::string* kernel_string(uint64_t address) const;

 private:
  template <typename Message>
  static const Message& At(const google::protobuf::RepeatedPtrField<Message>& list, uint64_t id) {
    return std::cmp_less(id - 1, list.size()) ? list[static_cast<int>(id - 1)]
                                              : Message::default_instance();
  }

  const StreamInfo& stream_;
  uint32_t source_;
  size_t defined_bytes_ = 0;
  std::deque<RowSchema> schemas_;
  google::protobuf::Arena arena_;
  // The strings, modules, frames, stacks and labels so far.
  v1::Definitions& kept_ = *google::protobuf::Arena::CreateMessage<v1::Definitions>(&arena_);
  std::vector<std::string_view> strings_;
  std::map<uint64_t, v1::KernelSymbol> kernel_symbols_;
  std::map<uint64_t, std::string> kernel_strings_;
};

// Rows [begin, end) of one table, stored by column.
struct Rows {
  const Segment& segment;
  const RowSchema& schema;
  const uint64_t* cells;
  size_t stride;
  size_t begin;
  size_t end;

  // kNoField gives a column of zeros.
  const uint64_t* column(int field) const { return cells + (field + 1) * stride; }
  uint64_t value(size_t row, int field) const { return column(field)[row]; }
  uint64_t time_ns(size_t row) const { return value(row, 0); }
  std::string_view text(size_t row, int field) const { return segment.text(value(row, field)); }
};

}  // namespace tracerd::inline stream
