// Changes inputs at random: bytes, numbers, and the fields of protobuf messages.
#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <random>
#include <string>

namespace tracerd::fuzz {

class Mutator {
 public:
  using MutateFunction = std::function<void(std::string& bytes, Mutator& mutator)>;

  // `mutate_bytes` is libFuzzer's, or a plain one where there is no libFuzzer.
  Mutator(uint32_t seed, MutateFunction mutate_bytes)
      : random_(seed), mutate_bytes_(std::move(mutate_bytes)) {}

  uint32_t Below(size_t end) { return random_() % end; }
  bool OneIn(size_t count) { return Below(count) == 0; }

  void MutateBytes(std::string& bytes) { mutate_bytes_(bytes, *this); }
  // Mostly a neighbour of `value`, a small number, or one beside a power of two.
  uint64_t MutateNumber(uint64_t value);
  // Sets, adds, removes or repeats one field, at any depth. The message still parses afterwards.
  void MutateMessage(google::protobuf::Message& message);

 private:
  using Field = google::protobuf::FieldDescriptor;

  const Field* PickField(const google::protobuf::Message& message);
  void MutateList(google::protobuf::Message& message, const Field* field);
  // `index` is -1 unless the field is repeated.
  void MutateValue(google::protobuf::Message& message, const Field* field, int index);

  std::minstd_rand random_;
  MutateFunction mutate_bytes_;
};

}  // namespace tracerd::fuzz
