#pragma once

#include <memory>
#include <string>
#include <vector>

namespace reprise {

// Without the hashes of its source file's path that nvcc puts into the symbol of anything local to that file. So it is
// the same wherever it was built, and still differs between two files.
std::string stable_symbol(std::string_view symbol);

// As the source names it. A name that is not mangled comes back as it is.
std::string demangle(const std::string& symbol);

// For tables: no return type, parameters or anonymous namespaces, and long template arguments cut to "<...>".
// PyTorch's elementwise kernels go by what they compute.
std::string short_name(const std::string& symbol);

// The demangled name without its return type and parameters, as C++ source would refer to the kernel.
std::string qualified_name(const std::string& symbol);
// The same without template arguments, so that a template's instantiations all have one.
std::string template_name(const std::string& symbol);
// As the demangler spells them. None, if the name does not give them.
std::vector<std::string> parameter_types(const std::string& symbol);

// It is NCCL's, and waits for kernels of other ranks.
bool is_collective(const std::string& symbol);

// It serves one of PyTorch's own operators, or torch.compile generated it.
bool is_of_pytorch(std::string_view symbol, std::string_view operation);

// One that matches this kernel alone, or with a very long name, those that start like it.
std::string pattern_for(const std::string& symbol);

// An ECMAScript regular expression, searched for in demangled names. The empty one matches every kernel.
class KernelPattern {
 public:
  explicit KernelPattern(const std::string& pattern);
  bool matches(const std::string& symbol) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace reprise
