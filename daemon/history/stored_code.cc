#include "daemon/history/stored_code.h"

#include "lib/stream/wire_fields.h"
#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline history {

std::string StoredCode::Keep(std::string_view definitions) {
  std::string others;
  ForEachField(kept_.emplace_back(definitions), [&](int field, uint64_t, std::string_view bytes) {
    switch (field) {
      case v1::Definitions::kStringsFieldNumber:
        return strings_.push_back(bytes);
      case v1::Definitions::kFramesFieldNumber:
        return frames_.push_back(bytes);
      case v1::Definitions::kStacksFieldNumber:
        return stacks_.push_back(bytes);
      default:
        return AppendField(field, bytes, others);
    }
  });
  return others;
}

std::string_view StoredCode::Extract(std::string_view message) {
  std::string batch;
  const auto take = [&](int field, uint64_t number, std::string_view bytes) {
    if (bytes.data() == nullptr) {
      AppendField(field, number, batch);
    } else if (field == v1::Batch::kDefinitionsFieldNumber) {
      AppendField(field, Keep(bytes), batch);
    } else {
      AppendField(field, bytes, batch);
    }
  };
  ForEachField(message, [&](int field, uint64_t, std::string_view bytes) {
    if (field == v1::StreamMessage::kBatchFieldNumber) ForEachField(bytes, take);
  });
  rest_.clear();
  AppendField(v1::StreamMessage::kBatchFieldNumber, batch, rest_);
  return rest_;
}

}  // namespace tracerd::inline history
