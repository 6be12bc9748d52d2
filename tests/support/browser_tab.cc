#include "tests/support/browser_tab.h"

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "tests/support/browser.h"
#include "tests/support/sessions.h"

namespace tracerd::rig {
namespace {

constexpr std::chrono::seconds kPatience(120);

// Chromium reads commands on fd 3, and answers on fd 4.
Args OnStandardFds(const Args& chromium) {
  return Args{"sh", "-c", R"(exec "$@" 3<&0 4>&1 </dev/null >&2)", "sh"} + chromium +
         Args{"--remote-debugging-pipe"};
}

std::string Element(const std::string& selector) {
  return fmt::format("document.querySelector({})", Json(selector).dump());
}

}  // namespace

BrowserTab::BrowserTab()
    : chromium_(OnStandardFds(ChromiumCommand(home_)),
                {.env = {"HOME=" + home_.path(), "TMPDIR=" + home_.path(), "TZ=UTC"},
                 .interactive = true,
                 .timeout = kPatience}) {
  Call("Browser.setDownloadBehavior",
       {{"behavior", "allow"}, {"eventsEnabled", true}, {"downloadPath", downloads_.path()}});
  const Json target = Call("Target.createTarget", {{"url", "about:blank"}});
  session_ =
      Call("Target.attachToTarget", {{"targetId", target.value("targetId", "")}, {"flatten", true}})
          .value("sessionId", "");
  for (const char* domain : {"Runtime", "Network", "Log"}) Call(fmt::format("{}.enable", domain));
  Call("Emulation.setFocusEmulationEnabled", {{"enabled", true}});
  Call("Emulation.setDeviceMetricsOverride",
       {{"width", 1280}, {"height", 720}, {"deviceScaleFactor", 1}, {"mobile", false}});
}

// It ends when its pipe does, and then writes no more to the folders that are about to be removed.
BrowserTab::~BrowserTab() {
  chromium_.CloseInput();
  chromium_.Wait();
}

void BrowserTab::ReadMessages() {
  const std::string out = chromium_.out();
  for (size_t end = 0; (end = out.find('\0', bytes_read_)) != std::string::npos;) {
    messages_.push_back(Json::parse(out.substr(bytes_read_, end - bytes_read_)));
    bytes_read_ = end + 1;
  }
}

Json BrowserTab::Call(const std::string& method, const Json& parameters) {
  Json command = {{"id", ++last_id_}, {"method", method}, {"params", parameters}};
  if (!session_.empty()) command["sessionId"] = session_;
  size_t next = messages_.size();
  chromium_.Write(command.dump() + '\0');
  const auto has_answer = [&] {
    ReadMessages();
    while (next < messages_.size() && messages_[next].value("id", 0) != last_id_) ++next;
    return next < messages_.size();
  };
  if (!WaitUntil([&] { return has_answer() || !chromium_.Running(); }, kPatience) ||
      !has_answer()) {
    ADD_FAILURE() << "Chromium did not answer " << method << ":\n" << chromium_.err();
    return Json::object();
  }
  return messages_[next].value("result", Json::object());
}

void BrowserTab::AwaitNewDocument(const std::string& method, const Json& parameters) {
  Value("window.isOldDocument = true");
  Call(method, parameters);
  EXPECT_TRUE(Await("!window.isOldDocument && document.readyState === 'complete'"));
}

void BrowserTab::Open(const std::string& url) { AwaitNewDocument("Page.navigate", {{"url", url}}); }
void BrowserTab::Reload() { AwaitNewDocument("Page.reload", Json::object()); }

Json BrowserTab::Value(const std::string& expression) {
  const Json answer =
      Call("Runtime.evaluate", {{"expression", expression}, {"returnByValue", true}});
  EXPECT_FALSE(answer.contains("exceptionDetails")) << expression << ": " << answer;
  return answer.value("/result/value"_json_pointer, Json());
}

testing::AssertionResult BrowserTab::Await(const std::string& condition) {
  // It may throw, or have no document to run in, while the page is still on its way.
  const auto holds = [&] {
    const Json answer = Call("Runtime.evaluate", {{"expression", "!!(" + condition + ")"}});
    return answer.value("/result/value"_json_pointer, Json()) == true;
  };
  if (WaitUntil([&] { return !chromium_.Running() || holds(); }) && chromium_.Running()) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << condition << " never held; the page says:\n"
                                     << Text("body") << testing::PrintToString(Errors());
}

std::string BrowserTab::Text(const std::string& selector) {
  const Json text = Value(Element(selector) + ".innerText");
  return text.is_string() ? text.get<std::string>() : "";
}

void BrowserTab::Point(const std::string& type, const std::string& selector, double across,
                       double down, int modifiers) {
  const Json box = Value(Element(selector) + ".getBoundingClientRect().toJSON()");
  ASSERT_TRUE(box.is_object() && box["width"] > 0) << selector << " is not shown";
  Call("Input.dispatchMouseEvent", {{"type", type},
                                    {"x", box.value("x", 0.0) + across * box.value("width", 0.0)},
                                    {"y", box.value("y", 0.0) + down * box.value("height", 0.0)},
                                    {"button", "left"},
                                    {"clickCount", 1},
                                    {"modifiers", modifiers}});
}

void BrowserTab::Click(const std::string& selector) {
  Point("mousePressed", selector, 0.5, 0.5, 0);
  Point("mouseReleased", selector, 0.5, 0.5, 0);
}

void BrowserTab::Hover(const std::string& selector, double across, double down) {
  Point("mouseMoved", selector, across, down, 0);
}

void BrowserTab::Drag(const std::string& selector, double from, double to, int modifiers) {
  Point("mousePressed", selector, from, 0.5, modifiers);
  Point("mouseMoved", selector, to, 0.5, modifiers);
  Point("mouseReleased", selector, to, 0.5, modifiers);
}

void BrowserTab::Press(const std::string& key, int modifiers) {
  const std::string text = key == "Enter" ? "\r" : key.size() == 1 ? key : "";
  for (const char* type : {"keyDown", "keyUp"}) {
    Call("Input.dispatchKeyEvent",
         {{"type", type}, {"key", key}, {"text", text}, {"modifiers", modifiers}});
  }
}

std::vector<std::string> BrowserTab::Requests() {
  ReadMessages();
  std::vector<std::string> urls;
  for (const Json& message : messages_) {
    if (message.value("method", "") != "Network.requestWillBeSent") continue;
    urls.push_back(message["params"]["request"]["url"]);
  }
  return urls;
}

std::vector<std::string> BrowserTab::Errors() {
  ReadMessages();
  std::vector<std::string> errors;
  for (const Json& message : messages_) {
    if (message.value("method", "") == "Runtime.exceptionThrown" ||
        message.value("/params/entry/source"_json_pointer, "") == "security") {
      errors.push_back(message["params"].dump());
    }
  }
  return errors;
}

std::string BrowserTab::AwaitDownload(const std::string& ending) {
  const auto is_complete = [](const Json& message) {
    return message.value("/params/state"_json_pointer, "") == "completed";
  };
  std::string found;
  EXPECT_TRUE(WaitUntil([&] {
    ReadMessages();
    for (const auto& entry : std::filesystem::directory_iterator(downloads_.path())) {
      if (entry.path().string().ends_with(ending)) found = entry.path();
    }
    return !found.empty() && std::ranges::any_of(messages_, is_complete);
  }));
  return found;
}

}  // namespace tracerd::rig
