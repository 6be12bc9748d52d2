// Takes kernel and physical addresses out of what is shown to a caller without scope `host`.
#pragma once

#include <map>
#include <vector>

#include "tracerd/v1/stream.pb.h"

namespace tracerd::inline policy {

// In all the text that `message` holds, such as the event "mem:0xffffffff81000000" of a spec.
void HideKernelAddressesInText(google::protobuf::Message& message);

// For the messages of one stream, in order. An address becomes 0; kernel frames keep their names.
class KernelAddressFilter {
 public:
  void Apply(v1::StreamMessage& message);

 private:
  void ApplyToBatch(v1::Batch& batch);

  // By source, for each schema of its segment: the column of physical addresses, or -1.
  std::map<uint32_t, std::vector<int>> physical_columns_;
};

}  // namespace tracerd::inline policy
