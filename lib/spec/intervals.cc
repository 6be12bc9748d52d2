#include "lib/spec/intervals.h"

namespace tracerd::inline spec {
namespace {

using google::protobuf::FieldDescriptor;

const FieldDescriptor* KindField(const v1::SourceSpec& source) {
  return v1::SourceSpec::descriptor()->FindFieldByNumber(source.kind_case());
}

const FieldDescriptor* IntervalField(const v1::SourceSpec& source) {
  const FieldDescriptor* kind = KindField(source);
  return kind == nullptr ? nullptr : kind->message_type()->FindFieldByName("interval_ns");
}

}  // namespace

std::optional<uint64_t> IntervalOf(const v1::SourceSpec& source) {
  const FieldDescriptor* interval = IntervalField(source);
  // Without `stats`, that source only lists.
  if (interval == nullptr || (source.has_attachments() && !source.attachments().stats())) {
    return std::nullopt;
  }
  const auto& options = v1::SourceSpec::GetReflection()->GetMessage(source, KindField(source));
  return options.GetReflection()->GetUInt64(options, interval);
}

void SetInterval(uint64_t interval_ns, v1::SourceSpec& source) {
  const FieldDescriptor* interval = IntervalField(source);
  if (interval == nullptr) return;
  auto* options = v1::SourceSpec::GetReflection()->MutableMessage(&source, KindField(source));
  options->GetReflection()->SetUInt64(options, interval, interval_ns);
}

}  // namespace tracerd::inline spec
