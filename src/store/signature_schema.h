// What the probe asks of the instrumenter, and its answer, which is also what the cache keeps.
// Both ends come from one build, so unlike the records of a run these may change freely.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "model/signature.h"
#include "store/schema.h"

namespace kautopsy::store {

constexpr std::chrono::seconds instrumenter_time_limit{60};

// What a device's own compiler would know of the device.
struct CompilerTraits {
  uint32_t address_bits = 64;
  std::string default_language;  // the version for a build that names none: "CL1.2"
  std::string newest_language;
  std::vector<std::string> extensions;  // and optional features
  std::vector<std::string> macros;      // NAME=VALUE
};

struct SourceFile {
  std::string path;  // as in a Header
  std::string text;
};

// A Unit with its contents.
struct SourceUnit {
  std::string text;
  std::string options;
  std::string directory;
  std::vector<SourceFile> headers;
  std::vector<Specialization> specializations;
};

struct SignatureRequest {
  std::vector<SourceUnit> units;
  CompilerTraits traits;
  bool is_spirv = false;    // all of the units
  std::string search_path;  // for its translator
};

struct SignatureReply {
  std::vector<Signature> signatures;
  std::vector<std::string> variables;  // the writable ones at file scope
  std::string problem;                 // why there are none
  bool read_other_files = false;       // than those in the request, so it may not be cached
  bool is_whole = true;                // stored last, so a reply that was cut short lacks it
};

// clang-format off
template <> struct Schema<CompilerTraits> : Fields<0, &CompilerTraits::address_bits,
    &CompilerTraits::default_language, &CompilerTraits::newest_language, &CompilerTraits::extensions,
    &CompilerTraits::macros> {};
template <> struct Schema<SourceFile> : Fields<0, &SourceFile::path, &SourceFile::text> {};
template <> struct Schema<SourceUnit> : Fields<0, &SourceUnit::text, &SourceUnit::options,
    &SourceUnit::directory, &SourceUnit::headers, &SourceUnit::specializations> {};
template <> struct Schema<SignatureRequest> : Fields<0, &SignatureRequest::units,
    &SignatureRequest::traits, &SignatureRequest::is_spirv, &SignatureRequest::search_path> {};
template <> struct Schema<Field> : Fields<0, &Field::name, &Field::offset, &Field::dtype, &Field::lanes> {};
template <> struct Schema<Carried> : Fields<0, &Carried::nan, &Carried::posinf, &Carried::neginf,
    &Carried::reinterpreted, &Carried::computed, &Carried::scalars, &Carried::memories,
    &Carried::reinterpreted_words> {};
template <> struct Schema<Coverage> : Fields<0, &Coverage::bound> {};
template <> struct Schema<ParameterUse> : Fields<0, &ParameterUse::name, &ParameterUse::reads,
    &ParameterUse::writes, &ParameterUse::element_size, &ParameterUse::fields, &ParameterUse::stores,
    &ParameterUse::coverage> {};
template <> struct Schema<Signature> : Fields<0, &Signature::kernel, &Signature::parameters,
    &Signature::follows_pointers> {};
template <> struct Schema<SignatureReply> : Fields<30, &SignatureReply::signatures, &SignatureReply::problem,
    &SignatureReply::variables, &SignatureReply::read_other_files, &SignatureReply::is_whole> {};
// clang-format on

}  // namespace kautopsy::store
