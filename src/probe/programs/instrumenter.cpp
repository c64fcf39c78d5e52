#include "config/instrumenter.h"

#include <fmt/core.h>

#include <fstream>
#include <map>
#include <mutex>
#include <system_error>

#include "base/environment.h"
#include "probe/companion.h"
#include "probe/programs.h"
#include "probe/record/recorder.h"
#include "store/blobs.h"
#include "store/codec.h"

namespace kautopsy::probe {
namespace {

// Its start has the linker's hash of the whole, which may be large.
std::string identity_of_program(const std::string& path) {
  std::string start(64 * kibibyte, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return store::content_hash(start);
}

// It is a process of its own, since drivers bring their own LLVM.
struct InstrumenterFile {
  std::string path = find_instrumenter(Companion::path_of("")).value_or("");
  std::string hash = identity_of_program(path);
};

struct ConfiguredAnswerCache : store::AnswerCache {
  ConfiguredAnswerCache() : AnswerCache(process_config().cache_limit) {}
};

std::string why_no_source(const Program& program) {
  for (const Unit& unit : program.units) {
    switch (unit.form) {
      case CodeFormat::source: break;
      case CodeFormat::binary: return "its program was loaded as a binary, without source";
      case CodeFormat::intermediate: return "its program was loaded as intermediate code, without source";
      case CodeFormat::built_in: return "it is built into the device, without source";
    }
  }
  return program.units.empty() ? "the source of its program was not seen" : "";
}

std::vector<store::SourceUnit> source_units(const store::Defined<Program>& program) {
  const ProgramSources sources{{}, program.blobs};
  std::vector<store::SourceUnit> units;
  for (const Unit& unit : program.units) {
    units.push_back(
        {std::string(sources.contents(unit.blob)), unit.options, unit.directory, {}, unit.specializations});
    for (const Header& header : unit.headers)
      units.back().headers.push_back({header.path, std::string(sources.contents(header.blob))});
  }
  return units;
}

template <class Reply>
std::optional<Reply> whole_reply(const std::optional<std::string>& bytes) {
  std::optional<Reply> reply = bytes ? store::decode<Reply>(*bytes) : std::nullopt;
  return reply && reply->is_whole ? reply : std::nullopt;
}

template <class Reply, class Request>
Reply recall_or_ask(std::string_view job, const store::Defined<Program>& program, Request request) {
  request.units = source_units(program);
  const std::string question = store::encode(request);
  const std::chrono::duration<double> limit = process_config().instrument_limit;
  try {
    const InstrumenterFile& file = PerProcess<InstrumenterFile>::get();
    if (file.path.empty()) return {.problem = std::string(no_instrumenter)};
    const std::string key = fmt::format("{} {} {}", file.hash, job, store::content_hash(question));
    if (auto recalled = whole_reply<Reply>(answer_cache().recall(key))) return std::move(*recalled);
    const std::optional<std::string> bytes =
        Companion(file.path, std::string(job)).exchange(question, process_config().instrument_limit);
    if (!bytes)
      return {.problem =
                  fmt::format("reading its source took more than --instrument-limit {:g}", limit.count())};
    std::optional<Reply> reply = whole_reply<Reply>(bytes);
    if (!reply) return {.problem = fmt::format("{} ended without an answer", file.path)};
    // A problem may pass: a busy machine, a signal, a missing file.
    if (reply->problem.empty() && !reply->read_other_files) answer_cache().remember(key, *bytes);
    return std::move(*reply);
  } catch (const std::system_error& error) {
    return {.problem = fmt::format("cannot run {}", error.what())};
  }
}

store::SignatureReply ask_for_signatures(const store::Defined<Program>& program,
                                         store::CompilerTraits traits) {
  store::SignatureRequest request{.traits = std::move(traits)};
  request.is_spirv = !program.units.empty() && std::ranges::all_of(program.units, [](const Unit& unit) {
    return unit.form == CodeFormat::intermediate;
  });
  if (request.is_spirv) {
    request.search_path = environment_variable("PATH").value_or("");
  } else if (const std::string problem = why_no_source(program); !problem.empty()) {
    return {.problem = problem};
  }
  return recall_or_ask<store::SignatureReply>("", program, std::move(request));
}

class ProgramAnswers {
 public:
  struct Answer {
    std::weak_ptr<const store::Definition> program;
    std::mutex asking;  // other threads that need this program wait for the one run
    std::shared_ptr<const store::SignatureReply> reply;
  };

  std::shared_ptr<Answer> slot_for(const Ref<Program>& program, std::string traits) {
    const std::lock_guard lock(mutex_);
    std::erase_if(answers_, [](const auto& entry) { return entry.second->program.expired(); });
    const auto fresh = std::make_shared<Answer>(program);
    return answers_.try_emplace({program->id, std::move(traits)}, fresh).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<Id, std::string>, std::shared_ptr<Answer>> answers_;
};

}  // namespace

const store::AnswerCache& answer_cache() { return PerProcess<ConfiguredAnswerCache>::get(); }

std::shared_ptr<const store::SignatureReply> signatures_of(const Ref<Program>& program,
                                                           const store::CompilerTraits& traits) {
  const auto answer =
      PerProcess<ProgramAnswers>::get().slot_for(program, store::content_hash(store::encode(traits)));
  const std::lock_guard lock(answer->asking);
  if (!answer->reply)
    answer->reply = std::make_shared<store::SignatureReply>(ask_for_signatures(*program, traits));
  return answer->reply;
}

store::TwinReply twin_of(const Ref<Program>& program, store::TwinRequest request) {
  if (const std::string problem = why_no_source(*program); !problem.empty()) return {.problem = problem};
  request.link_options = program->link_options;
  return recall_or_ask<store::TwinReply>("twin", *program, std::move(request));
}

}  // namespace kautopsy::probe
