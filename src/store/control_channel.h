// How `kautopsy control` and the processes of a run talk: small files that are written whole. Nothing is
// locked or mapped, so it works between hosts, and no process can block or crash another.
#pragma once

#include <optional>

#include "config/control.h"
#include "store/run_directory.h"

namespace kautopsy::store {

// Returns its number. They count from 1 without gaps, however many commands run at once.
uint64_t post_change(const RunDirectory& run, const ControlChange& change);

bool has_change(const RunDirectory& run, uint64_t number);
// Throws InputError if it is damaged.
ControlChange read_change(const RunDirectory& run, uint64_t number);

void save_status(const ProcessFolder& process, const ProcessStatus& status);
// Nothing until the process listens for changes.
std::optional<ProcessStatus> read_status(const ProcessFolder& process);

void save_disk_claim(const ProcessFolder& process, uint64_t bytes);
uint64_t read_disk_claim(const ProcessFolder& process);

}  // namespace kautopsy::store
