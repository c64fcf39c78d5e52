// What `kautopsy-instrument twin` reads, and its answer. As in signature_schema.h, these may change freely.
#pragma once

#include "config/tools.h"
#include "store/signature_schema.h"
#include "twin/twin.h"

namespace kautopsy::store {

// A macro that the source tests but does not define itself.
struct DriverMacro {
  std::string name;
  bool is_defined = false;
  std::string value;  // fully expanded
};

struct TwinRequest {
  std::vector<SourceUnit> units;
  CompilerTraits traits;
  std::string link_options;
  std::string kernel;
  ToolSet tools = 0;                // none gives a twin without sites; any other has those of memcheck
  std::vector<uint32_t> pooled;     // the parameters whose memory has declared blocks
  std::vector<DriverMacro> macros;  // as the driver has them under the first unit's -cl-* options
  bool has_global_arena = false;    // since local memory has no room for it
  uint32_t flat_axes = 0;           // bit k: a group has one work-item along axis k
};

struct TwinReply {
  Twin twin;
  std::string problem;  // why there is none
  // What was assumed of the macros that the request does not list. Ask the driver, and if it differs on any,
  // repeat the request with its answers. This holds with a problem too. The names are plain identifiers.
  std::vector<DriverMacro> assumed;
  std::vector<std::string> parameter_names;  // to compare with the driver's
  bool read_other_files = false;             // than those in the request, so it may not be cached
  bool is_whole = true;                      // stored last, so a reply that was cut short lacks it
};

// clang-format off
template <> struct Schema<DriverMacro> : Fields<0, &DriverMacro::name, &DriverMacro::is_defined,
    &DriverMacro::value> {};
template <> struct Schema<TwinRequest> : Fields<0, &TwinRequest::units, &TwinRequest::traits,
    &TwinRequest::link_options, &TwinRequest::kernel, &TwinRequest::tools, &TwinRequest::pooled,
    &TwinRequest::macros, &TwinRequest::has_global_arena, &TwinRequest::flat_axes> {};
template <> struct Schema<TwinObject> : Fields<0, &TwinObject::kind, &TwinObject::space, &TwinObject::name,
    &TwinObject::parameter, &TwinObject::element_type, &TwinObject::element_size, &TwinObject::size,
    &TwinObject::file, &TwinObject::line> {};
template <> struct Schema<SourcePlace> : Fields<0, &SourcePlace::unit, &SourcePlace::file, &SourcePlace::line,
    &SourcePlace::column, &SourcePlace::function> {};
template <> struct Schema<TwinSite> : Fields<0, &TwinSite::operation, &TwinSite::size, &TwinSite::alignment,
    &TwinSite::reads, &TwinSite::writes, &TwinSite::places, &TwinSite::member> {};
template <> struct Schema<Step> : Fields<0, &Step::kind, &Step::bits, &Step::is_unsigned, &Step::a, &Step::b,
    &Step::c, &Step::constant, &Step::detail, &Step::cycle> {};
template <> struct Schema<Claim> : Fields<0, &Claim::site, &Claim::reached, &Claim::offset, &Claim::size,
    &Claim::limit_kind, &Claim::limit, &Claim::axis> {};
template <> struct Schema<Proof> : Fields<0, &Proof::steps, &Proof::claims> {};
template <> struct Schema<Detector> : Fields<0, &Detector::kind, &Detector::site> {};
template <> struct Schema<UndefinedSource> : Fields<0, &UndefinedSource::object, &UndefinedSource::read_at> {};
template <> struct Schema<ObjectUse> : Fields<0, &ObjectUse::touches, &ObjectUse::grain, &ObjectUse::arena_share,
    &ObjectUse::is_written, &ObjectUse::may_get_undefined, &ObjectUse::is_out_of_sight, &ObjectUse::by_touch> {};
template <> struct Schema<Shadows> : Fields<0, &Shadows::exist, &Shadows::uses, &Shadows::detectors,
    &Shadows::undefined_sources, &Shadows::votes, &Shadows::variable_cells> {};
template <> struct Schema<Twin> : Fields<0, &Twin::body, &Twin::entry, &Twin::options, &Twin::obstacle,
    &Twin::parameter_count, &Twin::bounded, &Twin::takes_ranges, &Twin::sites, &Twin::objects,
    &Twin::unchecked, &Twin::proof, &Twin::images, &Twin::shadows, &Twin::loops, &Twin::variables> {};
template <> struct Schema<TwinReply> : Fields<31, &TwinReply::twin, &TwinReply::problem, &TwinReply::assumed,
    &TwinReply::parameter_names, &TwinReply::read_other_files, &TwinReply::is_whole> {};
// clang-format on

}  // namespace kautopsy::store
