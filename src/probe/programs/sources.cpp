#include <algorithm>

#include "probe/programs.h"
#include "probe/threads.h"
#include "store/program_cache.h"

namespace kautopsy::probe {
namespace {

const store::ProgramCache& cache() { return PerProcess<store::ProgramCache>::get(); }

}  // namespace

std::string ProgramSources::keep(std::string contents) {
  auto blob = std::make_shared<const store::Blob>(std::move(contents));
  if (std::ranges::none_of(blobs, [&](const store::BlobRef& kept) { return kept->hash == blob->hash; }))
    blobs.push_back(blob);
  return blob->hash;
}

std::string_view ProgramSources::contents(std::string_view hash) const {
  const auto blob = std::ranges::find(blobs, hash, &store::Blob::hash);
  return blob != blobs.end() ? std::string_view((*blob)->bytes) : std::string_view();
}

void remember_binary(std::string_view binary, const ProgramSources& sources, std::vector<Kernel> kernels) {
  store::CachedProgram cached{sources.program, std::move(kernels), {}};
  for (const store::BlobRef& blob : sources.blobs) cached.contents.push_back(blob->bytes);
  cache().remember(binary, cached);
}

std::optional<RecalledProgram> recall_binary(std::string_view binary) {
  std::optional<store::CachedProgram> cached = cache().recall(binary);
  if (!cached) return std::nullopt;
  RecalledProgram recalled{{std::move(cached->program), {}}, std::move(cached->kernels)};
  recalled.sources.program.from_cached_binary = true;
  for (std::string& contents : cached->contents) recalled.sources.keep(std::move(contents));
  return recalled;
}

std::string driver_version_suffix() {
  return cache().generation().empty() ? "" : " kautopsy-" + cache().generation();
}

}  // namespace kautopsy::probe
