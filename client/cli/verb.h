// A tracerctl verb. Each registers itself from its file in client/commands:
//
//   const Registered<Verb> kStat({.name = "stat", ...});
#pragma once

#include <functional>

#include "client/cli/arguments.h"
#include "client/cli/terminal.h"
#include "lib/base/registry.h"

namespace tracerd::inline cli {

// What a verb answers. --help groups the verbs by it, in this order.
enum class Question {
  kWhereIsTheTime,
  kWhatIsItDoing,
  kWhatWasRecorded,
  kWhatKeepsRunning,
  kWhatWorksHere
};

struct Verb {
  std::string name;
  std::string summary;
  // For the usage line, such as "FUNC...". A verb without any refuses operands.
  std::string operands;
  // How many of the first operands name files to read, which -o must not overwrite.
  size_t input_files = 0;
  // Whether it takes "-- COMMAND".
  bool takes_command = false;
  // A function, since it may read registries that are not complete before main.
  std::function<std::vector<Option>()> options;
  // Returns the exit status. An error is printed, and exits with 2 if it is Invalid, else with 1.
  std::function<StatusOr<int>(const Arguments&)> run;
  Question question = Question::kWhatIsItDoing;
};

}  // namespace tracerd::inline cli
