// Each reads all folders of one process. What cannot be read goes to the writer's problems.
#pragma once

#include "importers/msprobe/context.h"
#include "importers/process_writer.h"

namespace kautopsy::importers {

void read_msprobe_dump(const DumpProcess& process, ProcessWriter& writer, Quotes& quotes);
void read_ascend_dump(const DumpProcess& process, ProcessWriter& writer);

}  // namespace kautopsy::importers
