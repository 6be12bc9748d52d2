// What tracerctl exits with, where that is neither 0 nor the status of the user's command.
#pragma once

namespace tracerd::inline cli {

inline constexpr int kFailure = 1;
inline constexpr int kWrongUsage = 2;
inline constexpr int kSomeHostsFailed = 3;
// In place of kFailure where there is a command, which may itself exit with 1.
inline constexpr int kTracingFailed = 125;

}  // namespace tracerd::inline cli
