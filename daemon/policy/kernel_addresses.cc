#include "daemon/policy/kernel_addresses.h"

#include <algorithm>
#include <cstring>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/stream/schema.h"

namespace tracerd::inline policy {
namespace {

// A field's type does not say what it holds: kernel events keep pointers in plain integers too.
// The last 8 MiB hold no kernel memory, and the values there are negative numbers, such as errors.
bool MayBeKernelAddress(uint64_t value) { return value >> 56 == 0xff && value < -(8 * kMiB); }

void HideInText(std::string& text) {
  constexpr size_t kDigits = 16;
  for (size_t at = 0; (at = text.find_first_of("fF", at)) != std::string::npos; ++at) {
    const auto value = ParseInteger<uint64_t>(std::string_view(text).substr(at, kDigits), 16);
    if (value && MayBeKernelAddress(*value)) text.replace(at, kDigits, kDigits, '0');
  }
}

void HideInArray(std::string& bytes) {
  for (size_t at = 0; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
    uint64_t value = 0;
    std::memcpy(&value, &bytes[at], sizeof(value));
    if (MayBeKernelAddress(value)) std::memset(&bytes[at], 0, sizeof(value));
  }
}

void HideInColumn(v1::Column& column) {
  uint64_t value = 0;
  uint64_t last_shown = 0;
  for (int64_t& delta : *column.mutable_deltas()) {
    value += static_cast<uint64_t>(delta);
    const uint64_t shown = MayBeKernelAddress(value) ? 0 : value;
    delta = static_cast<int64_t>(shown - std::exchange(last_shown, shown));
  }
}

void HideInDefinitions(v1::Definitions& definitions) {
  definitions.clear_kernel_symbols();
  definitions.clear_kernel_strings();
  for (v1::Schema& schema : *definitions.mutable_schemas()) HideKernelAddressesInText(schema);
  for (v1::Module& module : *definitions.mutable_modules()) module.clear_text_start();
  for (std::string& bytes : *definitions.mutable_strings()) {
    HideInText(bytes);
    HideInArray(bytes);
  }
  for (v1::Frame& frame : *definitions.mutable_frames()) {
    if (!MayBeKernelAddress(frame.address())) continue;
    frame.clear_address();
    frame.clear_function_offset();
    if (frame.locations().empty()) frame.set_unnamed(v1::Frame::HIDDEN);
  }
}

int PhysicalColumnOf(const v1::Schema& schema) {
  const auto field = std::ranges::find(schema.fields(), "physical_address", &v1::Field::name);
  return field == schema.fields().end() ? -1 : static_cast<int>(field - schema.fields().begin());
}

}  // namespace

void HideKernelAddressesInText(google::protobuf::Message& message) {
  using google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  const auto hidden = [](std::string text) {
    HideInText(text);
    return text;
  };
  for (const FieldDescriptor* field : fields) {
    const bool is_message = field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
    if (!is_message && field->cpp_type() != FieldDescriptor::CPPTYPE_STRING) continue;
    if (field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        if (is_message) {
          HideKernelAddressesInText(*reflection.MutableRepeatedMessage(&message, field, i));
        } else {
          reflection.SetRepeatedString(&message, field, i,
                                       hidden(reflection.GetRepeatedString(message, field, i)));
        }
      }
    } else if (is_message) {
      HideKernelAddressesInText(*reflection.MutableMessage(&message, field));
    } else {
      reflection.SetString(&message, field, hidden(reflection.GetString(message, field)));
    }
  }
}

void KernelAddressFilter::Apply(v1::StreamMessage& message) {
  if (message.has_batch()) return ApplyToBatch(*message.mutable_batch());
  HideKernelAddressesInText(message);
  if (!message.has_header() || message.header().grants().empty()) return;
  *message.mutable_header()->mutable_grants(0)->add_notes() =
      MakeNote("hidden_addresses", "without scope host, kernel and physical addresses read as 0");
}

void KernelAddressFilter::ApplyToBatch(v1::Batch& batch) {
  std::vector<int>& physical_columns = physical_columns_[batch.source()];
  if (batch.starts_segment()) physical_columns.clear();
  for (const v1::Schema& schema : batch.definitions().schemas()) {
    physical_columns.push_back(PhysicalColumnOf(schema));
  }
  if (batch.has_definitions()) HideInDefinitions(*batch.mutable_definitions());
  for (v1::Note& note : *batch.mutable_notes()) HideKernelAddressesInText(note);
  for (v1::Table& table : *batch.mutable_tables()) {
    for (v1::Column& column : *table.mutable_columns()) HideInColumn(column);
    const size_t schema = table.schema() - 1;
    const int physical = schema < physical_columns.size() ? physical_columns[schema] : -1;
    if (physical >= 0 && physical < table.columns_size()) table.mutable_columns(physical)->Clear();
  }
}

}  // namespace tracerd::inline policy
