// What a runtime's log or dump tells of a fault.
#include "report/json/json_stream.h"
#include "report/text/logged_fault_text.h"

namespace kautopsy::report {
namespace {

Json failed_core_json(const FailedCore& core) {
  return {{"unit", core.unit},
          {"core", or_null(core.number)},
          {"block", or_null(core.block)},
          {"offset", or_null(core.offset)},
          {"cause", or_null(core.cause)}};
}

}  // namespace

void add_logged_fault(Json& json, const analysis::Finding& finding) {
  json["logged"] = nullptr;
  if (!finding.logged) return;
  const LoggedFault& fault = *finding.logged;
  const FailedCore first = fault.cores.empty() ? FailedCore{} : fault.cores.front();
  json["logged"] = {{"kernel", or_null(fault.kernel)},
                    {"device", or_null(fault.device)},
                    {"stream", or_null(fault.stream)},
                    {"task", or_null(fault.task)},
                    {"kind", or_null(fault.kind)},
                    {"cause", or_null(first.cause)},
                    {"offset", or_null(first.offset)},
                    {"cores", list_of(fault.cores, failed_core_json)},
                    {"assertion", or_null(fault.assertion)},
                    {"arguments", list_of(fault.arguments, address_json)},
                    {"file", or_null(fault.log)},
                    {"line", fault.log.empty() ? Json() : Json(fault.line)},
                    {"time", or_null(fault.time)},
                    {"dump", or_null(fault.dump)},
                    {"likely_suspects", finding.likely_suspects}};
  json["tensors"] = list_of(fault.tensors, tensor_json);
  if (fault.code != 0) json["error_code"] = fault.code;
  if (!is_only_logged(finding)) return;
  if (!finding.culprit) json["op"] = or_null(fault.kernel);
  json["device"] = fault.device ? Json(fmt::format("device {}", *fault.device)) : Json();
  json["stream"] = or_null(fault.stream);
  json["error"] = or_null(fault.kind);
}

}  // namespace kautopsy::report
