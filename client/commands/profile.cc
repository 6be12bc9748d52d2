// tracerctl profile: sample stacks, and report where the time went.
#include "client/commands/archive.h"
#include "client/commands/default_recording.h"
#include "client/commands/measure.h"
#include "client/commands/sampling_options.h"

namespace tracerd::inline commands {
namespace {

std::vector<Option> ProfileOptions() {
  return JoinOptions(
      {SamplingOptions(), {ArchiveOption()}, MeasureOptions({v1::SourceSpec::kSamples})});
}

StatusOr<int> RunProfile(const Arguments& arguments) {
  Measurement measurement;
  RETURN_IF_ERROR(AddSampleSources(arguments, measurement.spec));
  ASSIGN_OR_RETURN(const std::unique_ptr<Archiver> archiver, MakeArchiver(arguments));
  measurement.archiver = archiver.get();
  return Measure(arguments, std::move(measurement));
}

StatusOr<int> RunRecord(const Arguments& given) {
  if (given.Has("output") || given.Has("detach") || given.Has("print-spec"))
    return RunProfile(given);
  Arguments arguments = given;
  arguments.options.push_back({"output", "-"});
  arguments.options.push_back({"output", kDefaultRecording});
  return RunProfile(arguments);
}

const Registered<Verb> kProfile({.name = "profile",
                                 .summary = "sample stacks, and report where the time went",
                                 .takes_command = true,
                                 .options = ProfileOptions,
                                 .run = RunProfile,
                                 .question = Question::kWhereIsTheTime});

const Registered<Verb> kRecord({.name = "record",
                                .summary = "profile, and without -o also save it as profile.tracer",
                                .takes_command = true,
                                .options = ProfileOptions,
                                .run = RunRecord,
                                .question = Question::kWhereIsTheTime});

}  // namespace
}  // namespace tracerd::inline commands
