#include "tests/support/profile_builder.h"

#include <gtest/gtest.h>

#include "lib/stream/reader.h"
#include "lib/stream/recording.h"
#include "lib/stream/schema.h"

namespace tracerd::rig {
namespace {

BatchBuilder::Publish AppendTo(std::vector<v1::StreamMessage>& messages, uint64_t& all_rows) {
  return [&messages, &all_rows](const v1::Batch& batch, uint64_t rows) {
    *messages.emplace_back().mutable_batch() = batch;
    all_rows += rows;
  };
}

uint64_t HashOf(const std::string& text) { return std::hash<std::string>()(text); }

}  // namespace

TestFrame& TestFrame::In(std::string path, std::string id) {
  module = std::move(path);
  build_id = std::move(id);
  return *this;
}

TestFrame& TestFrame::At(uint64_t function_start, uint32_t offset_in_function) {
  start = function_start;
  offset = offset_in_function;
  return *this;
}

TestFrame& TestFrame::Line(std::string path, uint32_t number) {
  file = std::move(path);
  line = number;
  return *this;
}

TestFrame& TestFrame::RunBy(std::string runtime_name, const std::string& path, uint32_t number) {
  runtime = std::move(runtime_name);
  return In(path).Line(path, number);
}

TestFrame& TestFrame::Inlining(std::string name, std::string path, uint32_t number) {
  inlined.insert(inlined.begin(), TestFrame(std::move(name)).Line(std::move(path), number));
  return *this;
}

ProfileBuilder::ProfileBuilder(StreamShape shape)
    : shape_(std::move(shape)),
      samples_(0, AppendTo(body_, rows_), shape_.segments),
      calls_(1, AppendTo(body_, rows_)) {
  v1::Schema samples =
      MakeTaskSchema("sample", shape_.event, {{"period"}, {"stack", v1::Field::STACK}});
  SetProperty(samples.mutable_properties(), "unit", shape_.unit);
  if (shape_.off_cpu) SetProperty(samples.mutable_properties(), "off_cpu", "1");
  sample_table_ = samples_.AddTable(std::move(samples));
  v1::Schema calls = MakeSchema(
      "call_count", "", {{"function", v1::Field::FRAME}, {"caller", v1::Field::FRAME}, {"count"}});
  if (shape_.calls_are_lower_bounds) SetProperty(calls.mutable_properties(), "lower_bound", "1");
  call_table_ = calls_.AddTable(std::move(calls));
}

uint32_t ProfileBuilder::FrameId(BatchBuilder& builder, const TestFrame& given) {
  const uint64_t made_up =
      (HashOf(given.function) >> 32 << 12) + uint64_t{given.line} * 8 + given.inlined.size();
  const uint64_t address = given.start != 0 ? given.start + given.offset : made_up;
  return builder.Frame(HashOf(given.module), address, [&](v1::Frame& frame) {
    v1::Module module;
    module.set_path(given.module);
    module.set_build_id(given.build_id);
    if (given.module == "[kernel]") {
      module.set_kind(v1::Module::KERNEL);
      module.set_text_start(kTestKernelText);
    }
    if (given.module == "[anon]") module.set_kind(v1::Module::JIT);
    if (given.runtime.empty()) {
      frame.set_address(address);
      frame.set_function_offset(given.start != 0 ? given.offset : address % 4096);
    } else {
      module.set_kind(v1::Module::MANAGED);
      module.set_runtime(given.runtime);
    }
    frame.set_module(builder.Module(module));
    if (given.function.empty()) return frame.set_unnamed(v1::Frame::NO_SYMBOL);
    std::vector<TestFrame> chain = given.inlined;
    chain.push_back(given);
    for (const TestFrame& level : chain) {
      v1::Location& location = *frame.add_locations();
      location.set_function(builder.String(level.function));
      location.set_file(builder.String(level.file));
      location.set_line(level.line);
    }
  });
}

ProfileBuilder& ProfileBuilder::Samples(int count, const std::vector<TestFrame>& stack,
                                        const SampleDetails& details) {
  for (int i = 0; i < count; ++i) {
    std::vector<uint32_t> frames;
    for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
      frames.push_back(FrameId(samples_, *frame));
    }
    const uint64_t cells[] = {time_ns_ += kMillisecond,
                              0,
                              details.pid,
                              details.tid,
                              samples_.String(details.comm),
                              details.period,
                              samples_.Stack(frames, details.end, v1::Stack::CFI)};
    std::ranges::copy(cells, samples_.AddRow(sample_table_));
    samples_.FlushIfFull();
  }
  return *this;
}

ProfileBuilder& ProfileBuilder::Calls(uint64_t count, const TestFrame& caller,
                                      const TestFrame& callee) {
  has_calls_ = true;
  const uint64_t cells[] = {time_ns_, FrameId(calls_, callee), FrameId(calls_, caller), count};
  std::ranges::copy(cells, calls_.AddRow(call_table_));
  return *this;
}

ProfileBuilder& ProfileBuilder::Lose(uint64_t count) {
  samples_.AddLoss(kKernelStage, count, time_ns_);
  return *this;
}

ProfileBuilder& ProfileBuilder::Archive(v1::ArchivedFile file) {
  *body_.emplace_back().mutable_archived() = std::move(file);
  return *this;
}

std::vector<v1::StreamMessage> ProfileBuilder::Messages() {
  samples_.Flush(time_ns_ + 1);
  if (has_calls_) calls_.Flush(time_ns_ + 1);

  std::vector<v1::StreamMessage> messages(1);
  v1::Header& header = *messages[0].mutable_header();
  header.set_start_ns(kSecond);
  header.set_wall_offset_ns(static_cast<int64_t>(ClockNs(CLOCK_REALTIME)));
  header.mutable_host()->set_name(shape_.host);
  header.mutable_host()->set_architecture(shape_.architecture);
  header.mutable_spec()->add_sources()->mutable_samples()->set_off_cpu(shape_.off_cpu);
  Properties* grant = header.add_grants()->mutable_properties();
  SetProperty(grant, "event", shape_.event);
  if (!shape_.off_cpu) SetProperty(grant, "frequency", shape_.frequency);
  if (has_calls_) {
    header.mutable_spec()->add_sources()->mutable_calls();
    header.add_grants();
  }
  messages.insert(messages.end(), body_.begin(), body_.end());
  v1::Summary& summary = *messages.emplace_back().mutable_summary();
  summary.set_end_ns(time_ns_);
  summary.set_reason("target_exited");
  summary.set_delivered(rows_);
  return messages;
}

void Feed(const std::vector<ProfileBuilder*>& streams, Consumer& consumer) {
  StreamReader reader(consumer, streams.size(), streams.size() > 1);
  for (size_t i = 0; i < streams.size(); ++i) {
    for (const v1::StreamMessage& message : streams[i]->Messages()) {
      ASSERT_EQ(reader.Add(i, message), OkStatus());
    }
  }
  ASSERT_EQ(reader.Finish(), OkStatus());
}

std::string WriteRecording(const std::vector<ProfileBuilder*>& streams, const std::string& path) {
  const Fd file = Open(path, O_WRONLY | O_CREAT | O_TRUNC).value();
  const RecordingShape shape{static_cast<uint16_t>(streams.size()), streams.size() > 1};
  const auto writer = RecordingWriter::Create(file.get(), shape).value();
  for (size_t i = 0; i < streams.size(); ++i) {
    for (const v1::StreamMessage& message : streams[i]->Messages()) {
      EXPECT_EQ(writer->Add(i, message.SerializeAsString()), OkStatus());
    }
  }
  EXPECT_EQ(writer->Finish(), OkStatus());
  return path;
}

}  // namespace tracerd::rig
