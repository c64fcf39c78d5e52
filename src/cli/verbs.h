// Each verb takes its parsed arguments and returns the exit status. Bad input is an InputError.
#pragma once

#include <string>
#include <vector>

#include "cli/ci_files.h"
#include "cli/settings.h"

namespace kautopsy::cli {

struct RunArguments {
  Settings settings;
  bool checks = false;  // the verb is `check`
  bool fail_on_unchecked = false;
  CiFiles ci_files;
  std::vector<std::string> command;
};
int run(const RunArguments& arguments);

struct ShowArguments {
  std::string path;
  bool json = false;
  bool launches = false;
  bool sarif = false;
  CiFiles ci_files;
};
int show(const ShowArguments& arguments);

struct ImportArguments {
  std::string path;
  std::string output;
};
int import_run(const ImportArguments& arguments);

struct ReplayArguments {
  Settings settings;
  bool checks = false;
  bool fail_on_unchecked = false;
  CiFiles ci_files;
  std::string capture;
  std::string device;
  // For an operator of PyTorch.
  std::string python;
  std::vector<std::string> imports;
  bool with_reference = false;
};
int replay(const ReplayArguments& arguments);

struct ControlArguments {
  std::vector<std::string> words;  // a run, and on or off
  Settings settings;
  bool selects_all = false;
};
int control(const ControlArguments& arguments);

struct ExportArguments {
  Settings settings;
  std::string path;
  std::string output;
  std::string format;
  std::vector<std::string> tensors;
  bool force = false;
};
int export_run(const ExportArguments& arguments);

struct CompareArguments {
  std::vector<std::string> paths;  // two
  bool json = false;
  bool launches = false;
  bool exact = false;
  bool force = false;
  bool fail_on_unchecked = false;
  double tolerance = 0;
  std::string mapping;
  std::string csv;
};
int compare(const CompareArguments& arguments);

struct ReportArguments {
  CompareArguments runs;  // one, or two with how to compare them
  std::string output;
  bool force = false;
};
int report_page(const ReportArguments& arguments);

// With an interpreter, it examines only that one's PyTorch.
int doctor(const std::string& python);

// Takes nvcc's own command line.
int nvcc(std::vector<std::string> words);

int env(const Settings& settings);

}  // namespace kautopsy::cli
