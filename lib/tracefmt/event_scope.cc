#include "lib/tracefmt/event_scope.h"

#include "lib/base/text.h"
#include "lib/stream/schema.h"
#include "lib/tracefmt/event_shape.h"

namespace tracerd::inline tracefmt {
namespace {

using E = Expression;

// The size that the format file gives for a field, or 0.
uint64_t DeclaredSize(std::string_view format, std::string_view field) {
  for (const std::string_view line : Lines(format)) {
    const std::vector<std::string_view> parts = Split(line, ';');
    if (parts.size() < 3 || !Trim(parts[2]).starts_with("size:")) continue;
    std::string_view name = parts[0].substr(parts[0].find_last_of(" *") + 1);
    if (parts[0].ends_with(']')) {
      name = parts[0].substr(0, parts[0].rfind('['));
      name.remove_prefix(name.find_last_of(" *") + 1);
    }
    if (name == field) return ParseInteger<uint64_t>(Trim(parts[2]).substr(5)).value_or(0);
  }
  return 0;
}

}  // namespace

StatusOr<E> EventScope::Field(std::string_view name) const {
  const int column = name == "common_pid"          ? schema_.Field("tid")
                     : name.starts_with("common_") ? schema_.Field(name.substr(7))
                                                   : schema_.OwnField(name);
  if (column == kNoField) return Unsupported("it reads '{}', which is no field", Printable(name));
  const RowField field(schema_, column);
  if (field.type == v1::Field::STRING || field.type == v1::Field::BYTES) {
    return E{.op = E::kField, .kind = E::kArray, .type = field.element, .column = column};
  }
  const uint64_t size = DeclaredSize(schema_.proto().format(), name);
  const IntegerType type{static_cast<uint8_t>(size == 1 || size == 2 || size == 4 ? size : 8),
                         schema_.proto().fields(column).type() == v1::Field::SIGNED};
  return E{.op = E::kField, .type = type, .column = column};
}

uint64_t EventScope::SizeOfField(int column) const {
  return DeclaredSize(schema_.proto().format(), schema_.proto().fields(column).name());
}

std::string_view EventScope::Constant(std::string_view name) const {
  return FindProperty(schema_.proto().properties(), fmt::format("constant.{}", name));
}

E EventScope::Name(const std::string& name) const {
  if (const auto local = locals_.find(name); local != locals_.end()) return local->second;
  if (name == "true" || name == "false") return E::Constant(name == "true", kIntType);
  if (name == "NULL") return E::Constant(0, kUnsignedLongType);
  if (const auto value = ParseInteger<int64_t>(Constant(name))) {
    const bool fits_int = *value >= INT32_MIN && *value <= INT32_MAX;
    return E::Constant(*value, fits_int ? kIntType : IntegerType{8, true});
  }
  if (const auto value = ParseInteger<uint64_t>(Constant(name))) {
    return E::Constant(*value, kUnsignedLongType);
  }
  return E{.unknown = name};
}

uint32_t EventScope::hz() const { return ParseInteger<uint32_t>(Constant("HZ")).value_or(0); }

}  // namespace tracerd::inline tracefmt
