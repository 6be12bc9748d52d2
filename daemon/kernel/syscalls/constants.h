// The names of the constants that system calls take, as strace writes them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tracerd::inline kernel_syscalls {

struct Constant {
  uint32_t value;
  std::string_view name;
};

// The names for one kind of argument: one of `choices` in the bits of `choice_mask`, and then any
// `flags`. A flag of several bits comes before those that it includes.
struct Constants {
  std::string_view type;
  std::span<const Constant> choices;
  uint32_t choice_mask = UINT32_MAX;
  std::span<const Constant> flags;

  // Such as "O_WRONLY|O_CREAT". What has no name is a number.
  void Append(std::string& text, uint32_t value) const;
};

std::span<const Constants> AllConstants();
// `type` must be that of one of them.
const Constants& ConstantsOf(std::string_view type);

// "SIGTERM", "SIGRT_2", or a number.
void AppendSignal(std::string& text, uint32_t signal);

struct ErrorName {
  std::string name;
  std::string description;
};
ErrorName NameOfError(int error);

}  // namespace tracerd::inline kernel_syscalls
