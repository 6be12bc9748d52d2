#include "lib/tracefmt/event_format.h"

#include <algorithm>
#include <cctype>

#include "lib/base/text.h"

namespace tracerd::inline tracefmt {
namespace {

// No record is larger: a perf record's size is 16 bits, and so is a __data_loc offset.
constexpr uint32_t kLargestRecord = 1 << 16;

// The type's words, without those that say nothing of its layout.
std::vector<std::string_view> TypeWords(std::string_view type) {
  std::vector<std::string_view> words;
  for (size_t i = 0; i < type.size() && type[i] != '[';) {
    size_t end = i;
    while (end < type.size() && IsWordCharacter(type[end])) ++end;
    const std::string_view word = type.substr(i, end - i);
    if (!word.empty() && word != "const" && word != "volatile" && word != "__user" &&
        word != "__data_loc" && word != "__rel_loc") {
      words.push_back(word);
    }
    i = std::max(end, i + 1);
  }
  return words;
}

// For an array whose declaration gives no count. An unknown type is taken as bytes.
uint32_t GuessElementSize(std::string_view type) {
  if (type.find('*') != std::string_view::npos) return 8;
  uint32_t size = 1;
  for (const std::string_view word : TypeWords(type)) {
    if (word == "long" || word == "size_t" || word == "cpumask_t" || word.ends_with("64") ||
        word.ends_with("64_t")) {
      return 8;
    }
    if (word == "short" || word.ends_with("16") || word.ends_with("16_t")) return 2;
    if (word == "int" || word.ends_with("32") || word.ends_with("32_t")) size = 4;
  }
  return size;
}

bool IsIntegerSize(uint32_t size) { return size == 1 || size == 2 || size == 4 || size == 8; }

// Fills in all that follows from the C type. `count` is the text between an array's brackets.
void Classify(EventField& field, std::optional<std::string_view> count) {
  const std::string_view type = field.c_type;
  const auto stars = std::ranges::count(type.substr(0, type.find('[')), '*');
  const bool is_char = TypeWords(type) == std::vector<std::string_view>{"char"};
  if (field.size == 4 && (type.starts_with("__data_loc") || type.starts_with("__rel_loc"))) {
    field.layout = type.starts_with("__data_loc") ? EventField::kDataLoc : EventField::kRelLoc;
  } else if (field.size == 0) {
    field.layout = EventField::kTail;
  } else if (count || !IsIntegerSize(field.size)) {
    field.layout = EventField::kArray;
  } else {
    field.is_pointer = stars > 0 && field.size == 8;
    field.is_text = is_char && stars == 1 && field.is_pointer;
    return;
  }
  field.is_text = is_char && stars == 0;
  field.element_size = GuessElementSize(type);
  if (field.layout != EventField::kArray) return;
  const uint32_t elements = count ? ParseInteger<uint32_t>(*count).value_or(0) : field.size;
  if (elements != 0 && field.size % elements == 0) field.element_size = field.size / elements;
  if (!IsIntegerSize(field.element_size) || field.size % field.element_size != 0) {
    field.element_size = 1;
  }
}

std::optional<uint32_t> NumberAfter(std::string_view line, std::string_view key) {
  const size_t at = line.find(key);
  if (at == std::string_view::npos) return std::nullopt;
  line.remove_prefix(at + key.size());
  return ParseInteger<uint32_t>(Trim(line.substr(0, line.find(';'))));
}

}  // namespace

std::string_view EventField::Bytes(std::string_view record) const {
  size_t start = offset;
  size_t length = layout == kTail ? record.size() : size;
  if (layout == kDataLoc || layout == kRelLoc) {
    const auto word = LoadUnaligned<uint32_t>(record.data() + offset);
    start = (word & 0xffff) + (layout == kRelLoc ? offset + size : 0);
    length = word >> 16;
  }
  const std::string_view bytes = record.substr(std::min(start, record.size()), length);
  return is_text ? bytes.substr(0, bytes.find('\0')) : bytes;
}

const EventField* EventFormat::Find(std::string_view field_name) const {
  for (const auto* list : {&fields, &common_fields}) {
    const auto found = std::ranges::find(*list, field_name, &EventField::name);
    if (found != list->end()) return &*found;
  }
  return nullptr;
}

StatusOr<EventField> ParseEventField(std::string_view line) {
  constexpr std::string_view kPrefix = "field:";
  line = Trim(line);
  const size_t end = line.find(';');
  if (!line.starts_with(kPrefix) || end == std::string_view::npos) {
    return Corrupt("'{}' does not declare a field", Printable(line));
  }
  std::string_view declaration = Trim(line.substr(kPrefix.size(), end - kPrefix.size()));
  std::string_view brackets;
  std::optional<std::string_view> count;
  // A count can itself hold brackets, and so can the type of a __data_loc field.
  for (int depth = 0; declaration.ends_with(']') || depth > 0;) {
    if (declaration.empty()) return Corrupt("'{}' has unmatched brackets", Printable(line));
    depth += (declaration.back() == ']') - (declaration.back() == '[');
    brackets = std::string_view(&declaration.back(), brackets.size() + 1);
    declaration.remove_suffix(1);
  }
  if (!brackets.empty()) count = brackets.substr(1, brackets.size() - 2);
  size_t name_start = declaration.size();
  while (name_start > 0 && IsWordCharacter(declaration[name_start - 1])) --name_start;

  const std::string_view numbers = line.substr(end);
  const std::optional<uint32_t> offset = NumberAfter(numbers, "offset:");
  const std::optional<uint32_t> size = NumberAfter(numbers, "size:");
  if (name_start == declaration.size() || !offset || !size || *offset > kLargestRecord ||
      *size > 16 * kLargestRecord) {
    return Corrupt("'{}' lacks a name, an offset or a size", Printable(line));
  }
  EventField field{.name = std::string(declaration.substr(name_start)),
                   .c_type = fmt::format("{}{}", Trim(declaration.substr(0, name_start)), brackets),
                   .offset = *offset,
                   .size = *size,
                   .is_signed = NumberAfter(numbers, "signed:").value_or(0) != 0};
  Classify(field, count);
  return field;
}

StatusOr<EventFormat> ParseEventFormat(std::string_view text) {
  constexpr std::string_view kPrintPrefix = "\nprint fmt: ";
  EventFormat format{.fixed_size = kRecordHeaderSize, .text = std::string(text)};
  // A print format can run over several lines.
  if (const size_t at = text.find(kPrintPrefix); at != std::string_view::npos) {
    format.print_format = Trim(text.substr(at + kPrintPrefix.size()));
    text = text.substr(0, at);
  }
  std::optional<uint16_t> id;
  bool past_common = false;
  for (const std::string_view whole_line : Lines(text)) {
    const std::string_view line = Trim(whole_line);
    if (line.starts_with("name:")) {
      format.name = Trim(line.substr(line.find(':') + 1));
    } else if (line.starts_with("ID:")) {
      id = ParseInteger<uint16_t>(Trim(line.substr(line.find(':') + 1)));
    } else if (line.empty()) {
      past_common = !format.common_fields.empty();
    } else if (line.starts_with("field:")) {
      ASSIGN_OR_RETURN(EventField field, ParseEventField(line));
      format.fixed_size = std::max(format.fixed_size, field.offset + field.size);
      const bool common = !past_common && field.name.starts_with("common_");
      (common ? format.common_fields : format.fields).push_back(std::move(field));
    }
  }
  if (format.name.empty() || !id) return Corrupt("an event's format lacks its name or its id");
  format.id = *id;
  return format;
}

}  // namespace tracerd::inline tracefmt
