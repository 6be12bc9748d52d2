// The page's requests, about a mutated recording: the first part is the parameters, a KEY=VALUE on
// each line, and each further part is a message.
#include <google/protobuf/stubs/logging.h>

#include <map>

#include "client/web/profile_json.h"
#include "client/web/recorded_source.h"
#include "client/web/survey.h"
#include "client/web/timeline_json.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/parser.h"
#include "tests/fuzz/seed_streams.h"
#include "tests/fuzz/stored_recording.h"

namespace tracerd::fuzz {
namespace {

// A constant column claims any number of rows in a few bytes. Millions are allowed, and slow.
constexpr uint64_t kMaxServedRows = 500;
constexpr size_t kMaxAnswerBytes = 4 * kMiB;

std::map<std::string, std::string> ParametersIn(std::string_view text) {
  std::map<std::string, std::string> parameters;
  for (const std::string_view line : Lines(text)) {
    const size_t equals = line.find('=');
    if (equals != line.npos) parameters.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
  return parameters;
}

void RequireAnswers(PageSource& source, const Query& query) {
  const IsAbandoned never = [] { return false; };
  const StatusOr<Timeline> timeline = source.ReadTimeline(query, never);
  RequireOk(timeline.status());
  if (!timeline.ok()) return;
  Require(timeline->grid.steps > 0 && timeline->grid.steps < 400, "a few hundred steps at most");
  Output out;
  JsonWriter timeline_json(out);
  WriteTimeline(*timeline, query.lower, timeline_json);
  out.Append('\n');

  std::vector<RangeProfile> sides;
  for (const std::optional<WallRange>& range : {std::optional(timeline->range), query.base}) {
    if (!range) continue;
    if (auto side = source.ReadProfile(query, *range, never); side.ok()) {
      sides.push_back(*std::move(side));
    }
  }
  if (!sides.empty()) {
    JsonWriter profile_json(out);
    WriteProfiles(sides, profile_json);
    out.Append('\n');
  }
  RequireJsonLines(out.contents());
  Require(out.contents().size() <= kMaxAnswerBytes, "a small recording gives a bounded answer");
  RequireOk(source.CutRecording(timeline->range, never).status());
}

bool Ask(std::string_view input) {
  const google::protobuf::LogSilencer invalid_utf8_is_expected;
  const Parts parts(input);
  const StatusOr<Query> query = Query::Parse(ParametersIn(parts[0]));
  std::vector<StoredMessage> messages;
  uint64_t rows = 0;
  for (size_t i = 1; i < parts.size(); ++i) {
    messages.push_back({0, std::string(parts[i])});
    v1::StreamMessage message;
    if (!message.ParseFromString(messages.back().bytes)) continue;
    for (const v1::Table& table : message.batch().tables()) rows += table.rows();
  }
  if (!query.ok() || rows > kMaxServedRows) return false;
  const MemoryFile recording(StoredRecording({}, messages));
  const StatusOr<OpenedFile> file = OpenFileSource(recording.path(), {});
  if (file.ok()) RequireAnswers(*file->source, *query);
  return file.ok();
}

Seeds RequestSeeds() {
  Seeds seeds;
  for (const Stream& stream : SeedStreams()) {
    if (!TakesStacks(stream.front().header().spec())) continue;
    for (const char* parameters : {"by=process\nlast=500000", "only.unit=\nbase=1-9000000000000000",
                                   "range=1-9000000000000000\nlower=memory"}) {
      std::vector<std::string> parts = {parameters};
      for (const v1::StreamMessage& message : stream) parts.push_back(message.SerializeAsString());
      seeds.push_back(Parts::Join(parts));
    }
  }
  return seeds;
}

void MutateRequest(std::string& input, Mutator& mutator) {
  const google::protobuf::LogSilencer invalid_utf8_is_expected;
  const Parts views(input);
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::max<size_t>(views.size(), 1); ++i) parts.emplace_back(views[i]);
  const size_t index = mutator.Below(parts.size());
  if (v1::StreamMessage message; index != 0 && message.ParseFromString(parts[index])) {
    mutator.MutateMessage(message);
    parts[index] = message.SerializeAsString();
  } else {
    mutator.MutateBytes(parts[index]);
  }
  input = Parts::Join(parts);
}

const Registered<Parser> kWebRequests(
    {.target = "recordings",
     .name = "web_requests",
     .seeds = RequestSeeds,
     .words =
         "range= base= last= all by= event= lower= only.host= only.name= only.process= paused gap",
     .run = Ask,
     .mutate = MutateRequest});

}  // namespace
}  // namespace tracerd::fuzz
