#include "lib/base/status.h"

#include <cerrno>
#include <system_error>

namespace tracerd::inline base {
namespace {

constexpr char kErrnoPayload[] = "tracerd/errno";

absl::StatusCode CodeOf(int error) {
  switch (error) {
    case ENOENT:
    case ESRCH:
      return absl::StatusCode::kNotFound;
    case EACCES:
    case EPERM:
      return absl::StatusCode::kPermissionDenied;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC:
      return absl::StatusCode::kResourceExhausted;
    case ENOSYS:
    case EOPNOTSUPP:
      return absl::StatusCode::kUnimplemented;
    default:
      return absl::StatusCode::kFailedPrecondition;
  }
}

}  // namespace

Status status_internal::Make(absl::StatusCode code, fmt::string_view format,
                             fmt::format_args args) {
  return {code, fmt::vformat(format, args)};
}

Status status_internal::FromErrno(int error, fmt::string_view format, fmt::format_args args) {
  Status status(CodeOf(error),
                fmt::vformat(format, args) + ": " + std::generic_category().message(error));
  // From a view: Clang and the GCC that built Abseil name Cord(std::string&&) differently.
  status.SetPayload(kErrnoPayload, absl::Cord(absl::string_view(std::to_string(error))));
  return status;
}

int ErrnoOf(const Status& status) {
  const auto payload = status.GetPayload(kErrnoPayload);
  return payload ? std::stoi(std::string(*payload)) : 0;
}

std::string MessageOf(const Status& status) { return std::string(status.message()); }

Status WithContext(const Status& status, std::string_view context) {
  if (status.ok()) return status;
  Status result(status.code(), fmt::format("{}: {}", context, MessageOf(status)));
  if (const auto payload = status.GetPayload(kErrnoPayload)) {
    result.SetPayload(kErrnoPayload, *payload);
  }
  return result;
}

}  // namespace tracerd::inline base
