#include "probe/process.h"

namespace kautopsy::probe {
namespace {

thread_local const Parent* running_parent;
thread_local uint32_t own_work_depth;

}  // namespace

void set_parent(const Parent* parent) noexcept { running_parent = parent; }

const Parent* current_parent() noexcept { return running_parent; }

OwnWork::OwnWork() noexcept { ++own_work_depth; }

OwnWork::~OwnWork() { --own_work_depth; }

bool OwnWork::is_under_way() noexcept { return own_work_depth > 0; }

}  // namespace kautopsy::probe
