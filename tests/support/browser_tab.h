// A tab of headless Chromium, driven with real pointer and key events over its DevTools pipe.
// Use SKIP_WITHOUT_PROGRAM("chromium").
#pragma once

#include <string>
#include <vector>

#include "tests/rig/rig.h"

namespace tracerd::rig {

class BrowserTab {
 public:
  static constexpr int kShift = 8;

  BrowserTab();
  ~BrowserTab();

  // Both return once the new document has loaded.
  void Open(const std::string& url);
  void Reload();

  // The value of a JavaScript expression. One that throws fails the test.
  Json Value(const std::string& expression);
  // Waits until it is true, and shows the page's text if it never is.
  [[nodiscard]] testing::AssertionResult Await(const std::string& condition);

  // Each takes a CSS selector. A drag goes between two shares of the element's width.
  std::string Text(const std::string& selector);
  void Click(const std::string& selector);
  void Hover(const std::string& selector, double across, double down = 0.5);
  void Drag(const std::string& selector, double from, double to, int modifiers = 0);
  // A character, or a name such as "ArrowLeft".
  void Press(const std::string& key, int modifiers = 0);

  // Every URL that the page has asked for; its exceptions, and what its content policy blocked.
  std::vector<std::string> Requests();
  std::vector<std::string> Errors();
  // Waits for a finished download whose name ends so, and gives its path.
  std::string AwaitDownload(const std::string& ending);

 private:
  Json Call(const std::string& method, const Json& parameters = Json::object());
  void ReadMessages();
  void AwaitNewDocument(const std::string& method, const Json& parameters);
  void Point(const std::string& type, const std::string& selector, double across, double down,
             int modifiers);

  TempDir home_;
  TempDir downloads_;
  Process chromium_;
  std::string session_;
  int last_id_ = 0;
  size_t bytes_read_ = 0;
  std::vector<Json> messages_;
};

}  // namespace tracerd::rig
