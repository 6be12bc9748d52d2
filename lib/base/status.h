// Errors as absl::Status, built from format strings. A message gives the cause, then the cure.
#pragma once

#include <absl/status/statusor.h>
#include <fmt/format.h>

#include <string>
#include <utility>

namespace tracerd::inline base {

using Status = absl::Status;
template <typename T>
using StatusOr = absl::StatusOr<T>;
using absl::OkStatus;

namespace status_internal {

Status Make(absl::StatusCode code, fmt::string_view format, fmt::format_args args);
Status FromErrno(int error, fmt::string_view format, fmt::format_args args);

template <absl::StatusCode kCode>
struct Maker {
  template <typename... Args>
  Status operator()(fmt::format_string<Args...> format, Args&&... args) const {
    return Make(kCode, format, fmt::make_format_args(args...));
  }
};

}  // namespace status_internal

// The request is wrong whatever the host; tracerctl exits with status 2.
inline constexpr status_internal::Maker<absl::StatusCode::kInvalidArgument> Invalid;
inline constexpr status_internal::Maker<absl::StatusCode::kNotFound> NotFound;
inline constexpr status_internal::Maker<absl::StatusCode::kPermissionDenied> Denied;
// This kernel, CPU or file does not support the request.
inline constexpr status_internal::Maker<absl::StatusCode::kUnimplemented> Unsupported;
// A limit was reached; the message names it.
inline constexpr status_internal::Maker<absl::StatusCode::kResourceExhausted> Exhausted;
inline constexpr status_internal::Maker<absl::StatusCode::kFailedPrecondition> Failed;
inline constexpr status_internal::Maker<absl::StatusCode::kDataLoss> Corrupt;

// "<formatted text>: <strerror>", under the code that fits `error`.
template <typename... Args>
Status ErrnoError(int error, fmt::format_string<Args...> format, Args&&... args) {
  return status_internal::FromErrno(error, format, fmt::make_format_args(args...));
}

// The errno behind a status from ErrnoError, else 0.
int ErrnoOf(const Status& status);

std::string MessageOf(const Status& status);

// The same error as "<context>: <message>". An OK status stays OK.
Status WithContext(const Status& status, std::string_view context);

}  // namespace tracerd::inline base

#define RETURN_IF_ERROR(expression)                                          \
  do {                                                                       \
    if (::absl::Status _status = (expression); !_status.ok()) [[unlikely]] { \
      return _status;                                                        \
    }                                                                        \
  } while (false)

#define TRACERD_JOIN_INNER(a, b) a##b
#define TRACERD_JOIN(a, b) TRACERD_JOIN_INNER(a, b)
#define TRACERD_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                                \
  if (!result.ok()) [[unlikely]] {                           \
    return std::move(result).status();                       \
  }                                                          \
  target = *std::move(result)
#define ASSIGN_OR_RETURN(target, ...) \
  TRACERD_ASSIGN_OR_RETURN(TRACERD_JOIN(_result_, __LINE__), target, (__VA_ARGS__))
