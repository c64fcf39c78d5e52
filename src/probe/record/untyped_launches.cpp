#include "probe/record/untyped_launches.h"

#include "probe/record/recorder.h"

namespace kautopsy::probe {

Ref<Stack> current_stack() { return recorder().stacks.current(); }

void record_release(Id allocation) { recorder().log.append(Release{allocation}); }

void record_launch_now(const TaskRef& launch) { recorder().tracker.record(launch); }

}  // namespace kautopsy::probe
