// Building schemas, and the key-value properties of schemas and grants.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "tracerd/v1/batch.pb.h"

namespace tracerd::inline stream {

struct FieldSpec {
  std::string_view name;
  v1::Field::Type type = v1::Field::UNSIGNED;
};

// A schema whose fields are time_ns, then `fields`.
v1::Schema MakeSchema(std::string_view type, std::string_view name,
                      std::initializer_list<FieldSpec> fields);

// For rows about a task: time_ns, cpu, pid, tid and comm, then `fields` from kFirstOwnField on.
v1::Schema MakeTaskSchema(std::string_view type, std::string_view name,
                          std::initializer_list<FieldSpec> fields);
enum TaskField { kTimeField, kCpuField, kPidField, kTidField, kCommField, kFirstOwnField };

v1::Field& AddField(v1::Schema& schema, const FieldSpec& field, bool context = false);

using Properties = google::protobuf::RepeatedPtrField<v1::Property>;

void SetProperty(Properties* properties, std::string_view key, std::string_view value);
void SetProperty(Properties* properties, std::string_view key, uint64_t value);
// Empty if there is none.
std::string_view FindProperty(const Properties& properties, std::string_view key);
std::optional<uint64_t> FindNumber(const Properties& properties, std::string_view key);

v1::Note MakeNote(std::string_view code, std::string_view text);

}  // namespace tracerd::inline stream
