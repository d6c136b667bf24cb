#include "image/elementwise_name.hpp"

#include <algorithm>
#include <array>

#include "image/kernel_name.hpp"

namespace reprise {
namespace {

// They stand around the function that does the work.
bool is_wrapper(std::string_view name) {
  constexpr std::array kWrappers{"BinaryFunctor", "AUnaryFunctor", "BUnaryFunctor", "binary_internal", "operator"};
  return name.starts_with("gpu_kernel") || name.starts_with("opmath_") || name.ends_with("elementwise_kernel") ||
         name.ends_with("elementwise_kernel_with_index") || std::ranges::count(kWrappers, name) != 0;
}

// "CUDAFunctor_add", "MulFunctor", "GeluBackwardCUDAKernelImpl" and "direct_copy_kernel_cuda" all hold it.
std::string operation_in(std::string name) {
  for (const std::string_view part : {"CUDAFunctorOnSelf_", "CUDAFunctorOnOther_", "CUDAFunctor_", "Functor",
                                      "CUDAKernelImpl", "_kernel", "_cuda", "_impl", "_out", "direct_", "launch_"})
    if (const std::size_t at = name.find(part); at != std::string::npos) name.erase(at, part.size());
  std::string words;
  for (const char letter : name) {
    const bool is_capital = letter >= 'A' && letter <= 'Z';
    if (is_capital && !words.empty() && words.back() != '_') words += '_';
    words += is_capital ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return words;
}

// The first in a list of types.
std::string_view first_type(std::string_view list) {
  std::size_t end = 0;
  for (int depth = 0;
       end < list.size() && (depth != 0 || std::string_view{",>)"}.find(list[end]) == std::string_view::npos); ++end)
    depth += (list[end] == '<') - (list[end] == '>');
  list = list.substr(0, end);
  return list.starts_with("c10::") ? list.substr(5) : list;
}

}  // namespace

std::string elementwise_name(const std::string& symbol) {
  if (symbol.find("elementwise_kernel") == std::string::npos || symbol.find("2at6native") == std::string::npos)
    return {};
  const std::string whole = qualified_name(symbol);
  constexpr std::string_view kSpace = "at::native::";
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string_view type;
  for (std::string_view rest = whole; rest.find(kSpace) != std::string_view::npos;) {
    rest.remove_prefix(rest.find(kSpace) + kSpace.size());
    for (const std::string_view inner : {kAnonymous, std::string_view{"binary_internal::"}})
      if (rest.starts_with(inner)) rest.remove_prefix(inner.size());
    const std::string_view name = rest.substr(0, rest.find_first_of("<(:,> "));
    rest.remove_prefix(name.size());
    // The functor inside these has the type that it computes in, and not that of its tensors.
    if (type.empty() && rest.starts_with('<') && (!is_wrapper(name) || name.ends_with("aryFunctor")))
      type = first_type(rest.substr(1));
    if (is_wrapper(name) || name.empty() || name == "memory") continue;
    // A function's lambda has the type among its parameters.
    for (std::size_t at = 0; type.empty() && (at = rest.find("{lambda(", at + 1)) != std::string_view::npos;)
      type = first_type(rest.substr(at + 8));
    return operation_in(std::string{name}) + (type.empty() ? "" : "<" + std::string{type} + ">");
  }
  return {};
}

}  // namespace reprise
