// From serialised messages to every output. Live commands and `report` share it, which is why they
// print the same. Not thread-safe.
#pragma once

#include <deque>
#include <functional>
#include <set>

#include "client/reports/destination.h"
#include "client/reports/fanout.h"
#include "lib/stream/message_parser.h"
#include "lib/stream/reader.h"
#include "lib/stream/recording.h"
#include "lib/stream/window_cutter.h"

namespace tracerd::inline reports {

// What has come on one stream so far.
struct Progress {
  bool started = false;
  uint64_t session_id = 0;
  uint64_t rows = 0;
  uint64_t lost = 0;
  uint64_t time_ns = 0;
  int64_t wall_offset_ns = 0;
  v1::Cursor cursor;
  std::optional<v1::Summary> summary;
};

class Pipeline {
 public:
  static StatusOr<std::unique_ptr<Pipeline>> Create(const Arguments& arguments,
                                                    RecordingShape shape);

  // Makes the reports. Call it before the session starts, so that a wrong option costs nothing;
  // otherwise the first header does.
  // `make_view`, if set, stands in for the reports.
  Status Prepare(const v1::SessionSpec& spec,
                 const std::function<std::unique_ptr<Consumer>(Output&)>& make_view = nullptr);
  // After Prepare: changes what the daemon is asked for, so that a crash costs a recording no more
  // than its last second. The reports stay those of the prepared spec.
  void AdaptForRecording(v1::SessionSpec& request);
  // `consumer` sees the streams too, and what `take_files` gives is recorded before each summary.
  void AddArchive(Consumer& consumer, std::function<std::vector<v1::ArchivedFile>()> take_files);
  // No file is replaced for as long as `while_true` says so.
  void SpareOlderFiles(std::function<bool()> while_true) { spares_older_ = std::move(while_true); }
  // Tells the reports that the streams come from a file.
  void SetIsRecording() { is_recording_ = true; }
  // Narrows reports and recordings alike. It is in the clock of the first stream that starts.
  void SetWindow(TimeWindow window);

  // `host`, unless empty, replaces the name in a header: many hosts may call themselves the same.
  Status Add(size_t stream, std::string_view message, const std::string& host = "");
  // For a stream that gets no summary: it is given one, with this reason and what has come.
  Status Abandon(size_t stream, std::string_view reason);
  Status Finish();

  size_t streams() const { return progress_.size(); }
  const Progress& progress(size_t stream) const { return progress_[stream]; }
  // Stdout has results for programs to read, so nothing else may go there.
  bool stdout_is_machine_readable() const;

 private:
  struct Recorder {
    Destination* destination;
    std::unique_ptr<RecordingWriter> writer;
  };

  Pipeline(const Arguments& arguments, RecordingShape shape);
  Status Begin(const v1::Header& header);
  // Fails only when no output is left to write to.
  Status Flush();
  Status Pass(size_t stream, const v1::StreamMessage& message, std::string_view bytes);
  void Record(size_t stream, const v1::StreamMessage& message, std::string_view bytes);
  bool MayKeep(const Destination& destination) const;
  void Count(const v1::StreamMessage& message, Progress& progress);

  const Arguments& arguments_;
  const RecordingShape shape_;
  std::optional<v1::SessionSpec> spec_;
  bool is_recording_ = false;
  bool restores_intervals_ = false;
  bool begun_ = false;
  bool has_result_ = false;
  std::function<bool()> spares_older_ = [] { return false; };
  Destinations destinations_;
  // Those whose failure has been told.
  std::set<const Destination*> given_up_;
  std::vector<Recorder> recorders_;
  std::optional<TimeWindow> window_;
  int64_t first_wall_offset_ns_ = 0;
  // By stream.
  std::map<size_t, WindowCutter> cutters_;
  std::function<std::vector<v1::ArchivedFile>()> take_files_;
  Fanout fanout_;
  StreamReader reader_;
  // One for each output that has reports.
  std::deque<FoldLedger> ledgers_;
  // After the reader, so that they go before the streams and segments that they may point to.
  std::vector<std::unique_ptr<Consumer>> consumers_;
  std::vector<Progress> progress_;
  MessageParser parser_;
};

}  // namespace tracerd::inline reports
