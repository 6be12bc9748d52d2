#include "lib/stream/segment.h"

namespace tracerd::inline stream {
namespace {

// Far above what a daemon sends; it bounds the memory that a crafted file can take.
constexpr size_t kMaxDefinedBytes = size_t{64} << 20;

int FindField(const v1::Schema& schema, std::string_view name, bool own_only) {
  for (int i = 0; i < schema.fields_size(); ++i) {
    const v1::Field& field = schema.fields(i);
    if (field.name() == name && !(own_only && field.context())) return i;
  }
  return kNoField;
}

}  // namespace

int RowSchema::Field(std::string_view name) const { return FindField(proto_, name, false); }
int RowSchema::OwnField(std::string_view name) const { return FindField(proto_, name, true); }

Status Segment::Define(const v1::Definitions& definitions) {
  defined_bytes_ += definitions.ByteSizeLong();
  if (defined_bytes_ > kMaxDefinedBytes) return Corrupt("a segment defines too much");
  for (const v1::Schema& schema : definitions.schemas()) {
    if (schema.fields().empty()) return Corrupt("a schema has no fields");
    schemas_.emplace_back(schema);
  }
  for (const std::string& text : definitions.strings()) {
    strings_.push_back(*kept_.add_strings() = text);
  }
  kept_.mutable_modules()->MergeFrom(definitions.modules());
  kept_.mutable_frames()->MergeFrom(definitions.frames());
  kept_.mutable_labels()->MergeFrom(definitions.labels());
  for (const v1::Stack& stack : definitions.stacks()) {
    for (const uint32_t frame : stack.frames()) {
      if (frame > frames()) return Corrupt("a stack uses an undefined frame");
    }
    *kept_.add_stacks() = stack;
  }
  for (const v1::KernelSymbol& symbol : definitions.kernel_symbols()) {
    kernel_symbols_.emplace(symbol.address(), symbol);
  }
  for (const v1::KernelString& string : definitions.kernel_strings()) {
    kernel_strings_.emplace(string.address(), string.text());
  }
  return OkStatus();
}

const v1::SourceSpec& Segment::spec() const {
  const auto& sources = stream_.header.spec().sources();
  return std::cmp_less(source_, sources.size()) ? sources[static_cast<int>(source_)]
                                                : v1::SourceSpec::default_instance();
}

const v1::Grant& Segment::grant() const {
  const auto& grants = stream_.header.grants();
  return std::cmp_less(source_, grants.size()) ? grants[static_cast<int>(source_)]
                                               : v1::Grant::default_instance();
}

const v1::KernelSymbol* Segment::kernel_symbol(uint64_t address) const {
  auto after = kernel_symbols_.upper_bound(address);
  if (after == kernel_symbols_.begin()) return nullptr;
  const v1::KernelSymbol& symbol = (--after)->second;
  return address - symbol.address() < std::max<uint64_t>(symbol.size(), 1) ? &symbol : nullptr;
}

const std::string* Segment::kernel_string(uint64_t address) const {
  const auto found = kernel_strings_.find(address);
  return found == kernel_strings_.end() ? nullptr : &found->second;
}

}  // namespace tracerd::inline stream
