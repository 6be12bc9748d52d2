#include "lib/tracefmt/event_shape.h"

#include <cstring>

#include "lib/stream/frame_names.h"

namespace tracerd::inline tracefmt {
namespace {

int ContextField(const RowSchema& schema, std::string_view name) {
  const int column = schema.Field(name);
  return column != kNoField && schema.proto().fields(column).context() ? column : kNoField;
}

void AppendNumber(std::string& text, uint64_t value, bool is_signed) {
  const fmt::format_int digits =
      is_signed ? fmt::format_int(static_cast<int64_t>(value)) : fmt::format_int(value);
  text.append(digits.data(), digits.size());
}

}  // namespace

RowField::RowField(const RowSchema& schema, int column) : column(column) {
  const v1::Field& field = schema.proto().fields(column);
  name = field.name();
  type = field.type();
  const uint32_t size = field.element_size();
  element = {static_cast<uint8_t>(size == 2 || size == 4 || size == 8 ? size : 1),
             field.element_signed()};
  if (type == v1::Field::UNSIGNED && schema.name().starts_with("syscalls:sys_enter_")) {
    declared = FindIntegerType(field.c_type()).value_or(declared);
    if (declared.is_signed) type = v1::Field::SIGNED;
  }
}

EventShape::EventShape(const RowSchema& schema)
    : cpu(ContextField(schema, "cpu")),
      pid(ContextField(schema, "pid")),
      tid(ContextField(schema, "tid")),
      comm(ContextField(schema, "comm")),
      flags(ContextField(schema, "flags")),
      preempt_count(ContextField(schema, "preempt_count")),
      stack(ContextField(schema, "stack")),
      user_stack(ContextField(schema, "user_stack")) {
  for (int column = 1; column < schema.proto().fields_size(); ++column) {
    if (!schema.proto().fields(column).context()) fields.emplace_back(schema, column);
  }
}

uint64_t ElementOf(std::string_view bytes, IntegerType element, uint64_t index) {
  if (index >= bytes.size() / element.bytes) return 0;
  uint64_t value = 0;
  std::memcpy(&value, bytes.data() + index * element.bytes, element.bytes);
  return element.Convert(value);
}

std::string_view NameOfAddress(const Segment& segment, uint64_t address) {
  if (const std::string* text = segment.kernel_string(address)) return *text;
  if (const v1::KernelSymbol* symbol = segment.kernel_symbol(address)) return symbol->name();
  return {};
}

void AppendFieldText(std::string& text, const RowField& field, const Segment& segment,
                     uint64_t value) {
  switch (field.type) {
    case v1::Field::ADDRESS:
      if (const std::string_view name = NameOfAddress(segment, value); !name.empty()) {
        text += name;
      } else {
        fmt::format_to(std::back_inserter(text), "{:#x}", value);
      }
      return;
    case v1::Field::STRING:
      text += segment.text(value);
      return;
    case v1::Field::BYTES: {
      const std::string_view bytes = segment.text(value);
      text += '{';
      for (size_t i = 0; i < bytes.size() / field.element.bytes; ++i) {
        if (i > 0) text += ',';
        AppendNumber(text, ElementOf(bytes, field.element, i), field.element.is_signed);
      }
      text += '}';
      return;
    }
    case v1::Field::FRAME:
      text += FrameName(segment, segment.frame(value));
      return;
    case v1::Field::STACK: {
      const char* separator = "";
      for (const uint32_t frame : segment.stack(value).frames()) {
        text += std::exchange(separator, ";");
        text += FrameName(segment, segment.frame(frame));
      }
      return;
    }
    default:
      AppendNumber(text, value, field.type == v1::Field::SIGNED);
  }
}

}  // namespace tracerd::inline tracefmt
