#include "client/reports/profile/recorded_profile.h"

#include <algorithm>

#include "client/cli/terminal.h"
#include "client/reports/envelope.h"
#include "client/reports/perf/perf_input.h"
#include "client/reports/symbols/later_names.h"
#include "lib/formats/json.h"
#include "lib/perfdata/notes.h"
#include "lib/stream/recording.h"

namespace tracerd::inline reports::inline profile {
namespace {

class RecordingFold : public ProfileFold {
 public:
  RecordingFold(const FoldOptions& options, RecordedProfile& recorded)
      : ProfileFold(options), recorded_(recorded) {}

  void OnHeader(const StreamInfo& stream) override {
    if (stream.index == 0) recorded_.header = stream.header;
    recorded_.readers = std::max(recorded_.readers, ReadersOfScope(stream.header.scope()));
    ProfileFold::OnHeader(stream);
  }
  void OnNote(const StreamInfo& /*stream*/, const v1::Note& note) override {
    if (IsPerfDataNote(note.code())) PrintNote(note.text());
  }
  void OnArchived(const v1::ArchivedFile& file) override { recorded_.archive.push_back(file); }

 private:
  // Used only while the recording is read.
  RecordedProfile& recorded_;
};

StatusOr<Profile> PickEvent(std::vector<Profile> profiles, std::string_view event,
                            const std::string& path) {
  std::vector<std::string> events;
  for (Profile& profile : profiles) {
    if (profile.event == event) return std::move(profile);
    events.push_back(Printable(profile.event));
  }
  if (!event.empty()) {
    return NotFound("{} has no samples of {}, only of {}", Printable(path), Printable(event),
                    fmt::join(events, ", "));
  }
  if (events.size() > 1) {
    PrintNote(fmt::format("{} has samples of {}; this is the first, and -e picks another",
                          Printable(path), fmt::join(events, ", ")));
  }
  return std::move(profiles.front());
}

void WriteJsonHeader(const std::vector<const RecordedProfile*>& inputs, Output& out) {
  const v1::Header& last = inputs.back()->header;
  JsonWriter json(out);
  json.BeginLine("header").Key("host").String(last.host().name());
  json.Key("kernel").String(last.host().kernel());
  json.Key("wall_offset_ns").Signed(last.wall_offset_ns()).Key("recordings").BeginArray();
  for (const RecordedProfile* input : inputs) {
    const Profile& profile = input->profile;
    json.BeginObject().Key("path").String(input->path).Key("event").String(profile.event);
    json.Key("samples").Number(profile.total.samples).Key("weight").Number(profile.total.weight);
    json.Key("caveats").BeginArray();
    for (const std::string& caveat : profile.Caveats()) json.String(caveat);
    json.EndArray().EndObject();
  }
  json.EndArray().EndLine();
}

void WriteJsonSummary(const std::vector<const RecordedProfile*>& inputs, Output& out) {
  uint64_t delivered = 0;
  uint64_t lost = 0;
  JsonWriter json(out);
  for (const RecordedProfile* input : inputs) {
    for (const std::string& text : input->ledger.approximations()) {
      WriteApproximation(json, input->header.start_ns() + input->profile.duration_ns,
                         fmt::format("{}: {}", input->path, text));
    }
    delivered += input->profile.total.samples + input->profile.filtered_out.samples;
    lost += input->profile.lost;
  }
  json.BeginLine("summary").Key("delivered").Number(delivered).Key("lost").Number(lost).EndLine();
}

}  // namespace

StatusOr<RecordedProfile> RecordedProfile::Load(const std::string& path, const FoldOptions& options,
                                                std::string_view event,
                                                std::shared_ptr<BinaryFinder> finder) {
  BinaryFinder usual_places{BinarySearch()};
  ASSIGN_OR_RETURN(
      const RecordingInput input,
      OpenAsRecording(path, finder ? *finder : usual_places, TracepointRows::kSamples));
  RecordedProfile recorded{.path = path};
  const auto fold = std::make_shared<RecordingFold>(options, recorded);
  std::shared_ptr<Consumer> consumer = fold;
  if (finder) consumer = WithLaterNames(std::move(finder), fold);
  const FoldLedger::Scope scope(&recorded.ledger);
  ASSIGN_OR_RETURN(const std::string warning, ReplayRecording(input.path, *consumer));
  if (!warning.empty()) PrintNote("warning: " + warning);

  if (std::ranges::none_of(recorded.header.spec().sources(), [](const v1::SourceSpec& source) {
        return source.has_samples() || source.has_calls();
      })) {
    return Failed("{} holds no profile; record one with `tracerctl profile -o FILE.tracer`",
                  Printable(path));
  }
  ASSIGN_OR_RETURN(recorded.profile, PickEvent(fold->Profiles(), event, path));
  recorded.fold = fold;
  return recorded;
}

std::vector<Option> RecordedProfileOptions(const Formats& formats) {
  return JoinOptions(
      {{{"event", 'e', "EVENT", "which samples, if there are those of several events"}},
       OutputOptions(formats)});
}

Status WriteOutputs(const Arguments& arguments, const Formats& formats,
                    const std::vector<const RecordedProfile*>& inputs, const WriteInFormat& write) {
  const auto write_whole = [&](Format format, Output& out) {
    if (format == Format::kJson) WriteJsonHeader(inputs, out);
    write(format, out);
    if (format == Format::kJson) WriteJsonSummary(inputs, out);
  };
  Readers readers = Readers::kUsual;
  for (const RecordedProfile* input : inputs) {
    readers = std::max(readers, input->readers);
    for (const std::string& text : input->ledger.approximations()) {
      PrintNote(fmt::format("{}: {}", Printable(input->path), text));
    }
  }
  return WriteResult(arguments, formats, write_whole, readers);
}

}  // namespace tracerd::inline reports::inline profile
