#include "tests/fuzz/mutator.h"

#include <google/protobuf/reflection.h>

#include "lib/base/text.h"

namespace tracerd::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// Control characters stay, since a `string` may hold them.
void MakeUtf8(std::string& text) {
  for (size_t at = 0; at < text.size(); at += Utf8Length(std::string_view(text).substr(at))) {
    if (Utf8Length(std::string_view(text).substr(at)) == 0) text[at] &= 0x7f;
  }
}

// Calls `visit` with a value of the field's C++ type, and the getter and setter for that type.
template <typename Visit>
void WithAccessors(const FieldDescriptor* field, Visit visit) {
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_UINT32:
      return visit(uint32_t{}, &Reflection::GetUInt32, &Reflection::SetUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return visit(uint64_t{}, &Reflection::GetUInt64, &Reflection::SetUInt64);
    case FieldDescriptor::CPPTYPE_INT64:
      return visit(int64_t{}, &Reflection::GetInt64, &Reflection::SetInt64);
    case FieldDescriptor::CPPTYPE_ENUM:
      return visit(int32_t{}, &Reflection::GetEnumValue, &Reflection::SetEnumValue);
    case FieldDescriptor::CPPTYPE_BOOL:
      return visit(bool{}, &Reflection::GetBool, &Reflection::SetBool);
    case FieldDescriptor::CPPTYPE_STRING:
      return visit(std::string(), &Reflection::GetString, &Reflection::SetString);
    default:
      return;
  }
}

}  // namespace

uint64_t Mutator::MutateNumber(uint64_t value) {
  const uint64_t step = uint64_t{Below(5)} - 2;
  switch (Below(6)) {
    case 0:
      return value + step;
    case 1:
      return Below(10);
    case 2:
      return (uint64_t{1} << Below(64)) + step;
    case 3:
      return (OneIn(2) ? uint64_t{1} << 63 : 0) + step;
    case 4:
      return OneIn(2) ? 0 - value : value ^ (uint64_t{1} << Below(64));
    default:
      return (uint64_t{Below(UINT32_MAX)} << 33 ^ Below(UINT32_MAX)) >> Below(64);
  }
}

const FieldDescriptor* Mutator::PickField(const Message& message) {
  std::vector<const Field*> set;
  message.GetReflection()->ListFields(message, &set);
  if (set.empty() || OneIn(8)) {
    const auto& type = *message.GetDescriptor();
    return type.field_count() == 0 ? nullptr : type.field(Below(type.field_count()));
  }
  // Most of a message's content is further down.
  const Field* field = set[Below(set.size())];
  return field->message_type() != nullptr ? field : set[Below(set.size())];
}

void Mutator::MutateMessage(Message& message) {
  const Field* field = PickField(message);
  if (field == nullptr) return;
  if (OneIn(30)) return message.GetReflection()->ClearField(&message, field);
  field->is_repeated() ? MutateList(message, field) : MutateValue(message, field, -1);
}

void Mutator::MutateList(Message& message, const Field* field) {
  const Reflection& fields = *message.GetReflection();
  const int size = fields.FieldSize(message, field);
  const int index = size == 0 ? 0 : Below(size);
  if (size != 0 && !OneIn(6)) return MutateValue(message, field, index);
  if (size != 0 && OneIn(2)) {
    fields.SwapElements(&message, field, index, size - 1);
    if (OneIn(2)) fields.RemoveLast(&message, field);
    return;
  }
  if (field->message_type() != nullptr) {
    Message& added = *fields.AddMessage(&message, field);
    if (size != 0) added.CopyFrom(fields.GetRepeatedMessage(message, field, index));
  }
  WithAccessors(field, [&]<typename Value>(const Value& zero, auto /*get*/, auto /*set*/) {
    fields.GetMutableRepeatedFieldRef<Value>(&message, field).Add(zero);
  });
  MutateValue(message, field, size);
}

void Mutator::MutateValue(Message& message, const Field* field, int index) {
  const Reflection& fields = *message.GetReflection();
  if (field->message_type() != nullptr) {
    return MutateMessage(index < 0 ? *fields.MutableMessage(&message, field)
                                   : *fields.MutableRepeatedMessage(&message, field, index));
  }
  WithAccessors(field, [&]<typename Value>(Value value, auto get, auto set) {
    value = index < 0 ? (fields.*get)(message, field)
                      : fields.GetRepeatedFieldRef<Value>(message, field).Get(index);
    if constexpr (std::is_same_v<Value, std::string>) {
      MutateBytes(value);
      if (field->type() == Field::TYPE_STRING) MakeUtf8(value);
    } else if constexpr (std::is_same_v<Value, bool>) {
      value = !value;
    } else {
      value = static_cast<Value>(MutateNumber(value));
    }
    index < 0 ? (fields.*set)(&message, field, value)
              : fields.GetMutableRepeatedFieldRef<Value>(&message, field).Set(index, value);
  });
}

}  // namespace tracerd::fuzz
