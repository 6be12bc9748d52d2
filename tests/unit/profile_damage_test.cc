// A recording may come from anywhere: whatever its batches hold, every report must get through
// them.
#include <gtest/gtest.h>

#include <random>

#include "client/reports/annotate/listing_writer.h"
#include "client/reports/annotate/selection.h"
#include "client/reports/profile/diff_view.h"
#include "client/reports/profile/views.h"
#include "client/reports/symbols/later_names.h"
#include "lib/formats/flame_graph.h"
#include "lib/formats/folded.h"
#include "lib/formats/gmon.h"
#include "lib/formats/pprof.h"
#include "lib/stream/reader.h"
#include "tests/rig/json_lines.h"
#include "tests/support/profile_builder.h"

namespace tracerd::rig {
namespace {

std::vector<v1::StreamMessage> SoundStream() {
  const TestFrame call = TestFrame("main").At(0x100, 4).Line("/no/such/a.c", 3);
  v1::ArchivedFile code;
  code.set_path("/bin/app");
  code.set_address(0x100);
  code.set_content("\x55\x48\x89\xe5\x90\xc3");
  ProfileBuilder stream;
  stream.Samples(3, {call, TestFrame("f").Line("/no/such/a.c", 9).Inlining("g", "/no/b.h", 2)});
  stream.Samples(2, {call, TestFrame("").At(0x200, 1)}, {.end = v1::Stack::TOO_DEEP});
  return stream.Samples(1, {call}, {.tid = 11}).Calls(5, call, "f").Archive(code).Messages();
}

// Writes every report, and returns those that are JSON lines.
std::string WriteEverything(const RecordedProfile& recorded, BinaryFinder& finder) {
  const Profile& profile = recorded.profile;
  const std::span profiles(&profile, 1);
  Output json;
  Output other;
  for (const ProfileView* view :
       {&kFlatView, &kCallersView, &kTreeView, &kImagesView, &kProcessesView, &kThreadsView}) {
    view->write(profiles, {}, Format::kText, other);
    view->write(profiles, {}, Format::kJson, json);
  }
  WriteFolded(profiles, Inlining::kShow, other);
  WriteFlameGraph(profiles, {}, other);
  EXPECT_TRUE(EncodePprof(profiles).ok());
  if (const auto image = MainImage(profile)) WriteGmon(profile, *image, other);
  WriteDiff(profile, profile, {}, Format::kJson, json);

  Materials materials(recorded, finder, {});
  const auto functions = SelectForAnnotation(profile, {}, {}, true).value();
  for (const FunctionDetail& detail : DetailFunctions(profile, functions)) {
    const Annotation annotations[] = {
        {detail.function, detail.cost, ListSource(*profile.table, detail, materials)},
        {detail.function, detail.cost,
         ListCode(*profile.table, detail, materials, X86Syntax::kAtt, true)}};
    WriteAnnotations(profile, annotations, Format::kJson, json);
  }
  return std::string(json.contents());
}

TEST(ProfileDamage, ReportsSurviveGarbledBatches) {
  const std::vector<v1::StreamMessage> sound = SoundStream();
  const auto finder = std::make_shared<BinaryFinder>(BinarySearch());
  std::mt19937 random(5);
  int with_samples = 0;
  for (int round = 0; round < 1500; ++round) {
    const auto fold = std::make_shared<ProfileFold>(FoldOptions{.by_thread = true});
    const std::unique_ptr<Consumer> named = WithLaterNames(finder, fold);
    StreamReader reader(*named);
    RecordedProfile recorded{.header = sound.front().header()};
    for (const v1::StreamMessage& original : sound) {
      std::string bytes = original.SerializeAsString();
      for (int i = original.has_batch() ? random() % 4 : 0; i > 0; --i) {
        bytes[random() % bytes.size()] ^= static_cast<char>(1 << random() % 7);
      }
      v1::StreamMessage message;
      const google::protobuf::LogSilencer invalid_utf8_is_expected;
      if (!message.ParseFromString(bytes) || !reader.Add(0, message).ok()) continue;
      if (message.has_archived()) recorded.archive.push_back(message.archived());
    }
    reader.Finish().IgnoreError();
    recorded.profile = fold->Profiles().front();
    with_samples += recorded.profile.total.samples != 0;
    ParseJsonLines(WriteEverything(recorded, *finder));
  }
  EXPECT_GT(with_samples, 500);
}

}  // namespace
}  // namespace tracerd::rig
