#include "cli/block_server.h"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <system_error>
#include <thread>

#include "analysis/excerpt.h"
#include "base/environment.h"
#include "base/error.h"
#include "cli/adapters.h"
#include "cli/places.h"
#include "report/json/json.h"
#include "report/text/text.h"

namespace kautopsy::cli {
namespace {

// The number of fields, and then those. A null character ends each.
using Message = std::vector<std::string>;

std::optional<Message> receive_message() {
  std::string count;
  if (!std::getline(std::cin, count, '\0')) return std::nullopt;
  Message message(std::stoul(count));
  for (std::string& field : message) {
    if (!std::getline(std::cin, field, '\0')) return std::nullopt;
  }
  return message;
}

void send_message(const Message& message) {
  std::cout << message.size() << '\0';
  for (const std::string& field : message) std::cout << field << '\0';
  std::cout.flush();
}

void adopt_environment(std::span<const std::string> entries) {
  clearenv();
  for (const std::string& entry : entries) {
    if (const size_t sign = entry.find('='); sign != std::string::npos)
      setenv(entry.substr(0, sign).c_str(), entry.substr(sign + 1).c_str(), 1);
  }
}

class BlockServer {
 public:
  explicit BlockServer(uint32_t program) : program_(program) {}

  // A request has a verb, the block's name, the program's folder, and the verb's own fields.
  Message answer(std::span<const std::string> request) {
    const std::string& verb = request[0];
    const std::string& block = request[1];
    std::error_code ignored;
    std::filesystem::current_path(request[2], ignored);
    if (verb == "begin") return begin(block, request[3], request[4], request.subspan(5));
    const OpenBlock open = blocks_.at(block);
    if (verb != "judge") blocks_.erase(block);
    return verb == "drop" ? Message{} : verdict(open, request.subspan(3));
  }

  void report_open_blocks() const {
    for (const auto& [name, block] : blocks_) {
      // A dying process closes its pipes before it has let go of its run, and only then is a signal a
      // finding.
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
      while (block.excerpt.is_watcher_alive() && std::chrono::steady_clock::now() < deadline)
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      const Message said =
          verdict(block, std::array{std::string("the program ended inside the watched block")});
      std::cerr << said.back();
    }
  }

 private:
  struct OpenBlock {
    analysis::Excerpt excerpt;
    store::RunDirectory run;
    std::vector<Unchecked> gaps;
  };

  // Returns the block's run, and the variables that make a process record.
  Message begin(const std::string& block, std::string recording, std::string output,
                std::span<const std::string> environment) {
    adopt_environment(environment);
    // The probe would only say that it records nothing.
    config_from_environment();
    if (recording.empty()) {
      if (!scratch_) scratch_.emplace(std::filesystem::temp_directory_path());
      recording = scratch_->path();
      store::RunDirectory(recording).join();
    }
    // A block must not pass for the latest run while a larger one is being made.
    if (output.empty() && environment_variable(supervisor_variable))
      output = store::Path(recording) /
               fmt::format("block-{}-{}", store::process_name(host_name(), program_), block);
    const Destination destination = claim_destination(output, "watch");
    if (!destination.run) throw InputError(destination.problems.front().reason);
    blocks_.emplace(
        block, OpenBlock{{store::RunDirectory(recording), program_}, *destination.run, destination.problems});
    Message reply{destination.run->path()};
    for (const auto& [name, value] : recording_environment({}, recording))
      reply.insert(reply.end(), {name, value});
    return reply;
  }

  // As JSON, and as text.
  static Message verdict(const OpenBlock& block, std::span<const std::string> unseen) {
    std::vector<Unchecked> gaps = block.gaps;
    for (const std::string& reason : unseen) gaps.push_back({"", reason});
    block.excerpt.copy_to(block.run, gaps);
    analysis::Symbols symbols;
    analysis::Autopsy autopsy = analysis::examine(block.run, nullptr, symbols);
    if (autopsy.launch_count == 0 && !autopsy.processes.empty()) {
      gaps.push_back(
          {"", "NOTHING WAS RECORDED: the block launched no operator or kernel that kautopsy could see"});
      block.excerpt.copy_to(block.run, gaps);
      autopsy = analysis::examine(block.run, nullptr, symbols);
    }
    std::ostringstream json;
    report::write_json(json, autopsy, symbols, false);
    report::Lines text(nullptr);
    report::write_autopsy(text, autopsy, report::Detail::brief);
    return {json.str(), text.text()};
  }

  uint32_t program_;
  std::optional<store::Draft> scratch_;  // where a program records that was not started under kautopsy
  std::map<std::string, OpenBlock> blocks_;
};

}  // namespace

int serve_blocks() {
  const auto program = static_cast<uint32_t>(getppid());
  // A program that waits for all of its children must not wait for this one.
  if (fork() > 0) return 0;
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  BlockServer server(program);
  // Each reply repeats the request's number, and then says how it went.
  while (const auto request = receive_message()) {
    Message reply{request->at(0)};
    try {
      const Message answer = server.answer(std::span(*request).subspan(1));
      reply.emplace_back("done");
      reply.insert(reply.end(), answer.begin(), answer.end());
    } catch (const InputError& error) {
      reply.insert(reply.end(), {"refused", error.what()});
    } catch (const std::exception& error) {
      reply.insert(reply.end(), {"failed", error.what()});
    }
    send_message(reply);
  }
  try {
    server.report_open_blocks();
  } catch (const std::exception& error) {
    report::Lines(stderr).add("kautopsy: unchecked: the recording is lost: {}", error.what());
  }
  return 0;
}

}  // namespace kautopsy::cli
