// Writes a profile's stream by hand, so that a test knows every sample in it:
//
//   ProfileBuilder stream;
//   stream.Samples(3, {"main", "parse"}).Samples(1, {"main"});
//   Feed({&stream}, fold);
#pragma once

#include <string>
#include <vector>

#include "lib/stream/batch_builder.h"
#include "lib/stream/consumer.h"

namespace tracerd::rig {

struct TestFrame {
  TestFrame(const char* name) : function(name) {}
  TestFrame(std::string name) : function(std::move(name)) {}

  TestFrame& In(std::string path, std::string id = "");
  TestFrame& At(uint64_t function_start, uint32_t offset_in_function = 0);
  TestFrame& Line(std::string path, uint32_t number);
  // Makes it a frame of a managed runtime.
  TestFrame& RunBy(std::string runtime_name, const std::string& path, uint32_t number);
  // Adds a function that is inlined here, deeper than any before it.
  TestFrame& Inlining(std::string name, std::string path = "", uint32_t number = 0);

  // Empty for a frame without a name.
  std::string function;
  // "[kernel]" is the kernel, with its text at kTestKernelText; "[anon]" is generated code.
  std::string module = "/bin/app";
  std::string build_id;
  std::string runtime;
  // 0: made up from the name.
  uint64_t start = 0;
  uint32_t offset = 0;
  std::string file;
  uint32_t line = 0;
  std::vector<TestFrame> inlined;
};

inline constexpr uint64_t kTestKernelText = 0xffffffff9a000000;

struct StreamShape {
  std::string host = "web1";
  std::string architecture = "x86_64";
  std::string event = "cpu-clock";
  std::string unit = "ns";
  uint64_t frequency = 1000;
  bool off_cpu = false;
  bool calls_are_lower_bounds = false;
  SegmentLimits segments;
};

struct SampleDetails {
  std::string comm = "app";
  uint32_t pid = 10;
  uint32_t tid = 10;
  uint64_t period = kMillisecond;
  v1::Stack::End end = v1::Stack::COMPLETE;
};

class ProfileBuilder {
 public:
  explicit ProfileBuilder(StreamShape shape = {});

  // `stack` starts from the root.
  ProfileBuilder& Samples(int count, const std::vector<TestFrame>& stack,
                          const SampleDetails& details = {});
  ProfileBuilder& Calls(uint64_t count, const TestFrame& caller, const TestFrame& callee);
  ProfileBuilder& Lose(uint64_t count);
  ProfileBuilder& Archive(v1::ArchivedFile file);

  // From the header to the summary.
  std::vector<v1::StreamMessage> Messages();

 private:
  uint32_t FrameId(BatchBuilder& builder, const TestFrame& frame);

  StreamShape shape_;
  std::vector<v1::StreamMessage> body_;
  BatchBuilder samples_;
  BatchBuilder calls_;
  BatchBuilder::TableId sample_table_;
  BatchBuilder::TableId call_table_;
  bool has_calls_ = false;
  uint64_t time_ns_ = kSecond;
  uint64_t rows_ = 0;
};

// Several streams are those of several hosts.
void Feed(const std::vector<ProfileBuilder*>& streams, Consumer& consumer);
// Returns `path`.
std::string WriteRecording(const std::vector<ProfileBuilder*>& streams, const std::string& path);

}  // namespace tracerd::rig
