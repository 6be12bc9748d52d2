// The checks on a session spec that hold on every host. Each source checks its own part.
#pragma once

#include "lib/base/status.h"
#include "tracerd/v1/spec.pb.h"

namespace tracerd::inline spec {

Status CheckSessionSpec(const v1::SessionSpec& spec);

// Refuses a message that holds, at any depth, a field that this release does not know.
Status CheckNoUnknownFields(const google::protobuf::Message& message);

// Whether the target names no tasks, and so covers every task on its CPUs.
bool CoversEveryTask(const v1::Target& target);

// "counters", "samples" and so on.
std::string SourceKindName(const v1::SourceSpec& source);
// In a few words, such as "pid 12" or "unit nginx".
std::string DescribeTarget(const v1::Target& target);

}  // namespace tracerd::inline spec
