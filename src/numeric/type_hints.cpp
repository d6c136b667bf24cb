#include "numeric/type_hints.hpp"

#include <algorithm>
#include <map>

#include "base/quantity.hpp"

namespace reprise::numeric {
namespace {

using enum ElementType;
using Names = std::map<std::string_view, ElementType>;

// clang-format off
const Names& language_types() {
  static const Names names{
      {"double", f64}, {"float", f32}, {"bool", boolean}, {"signed char", i8}, {"unsigned char", u8},
      {"short", i16}, {"unsigned short", u16}, {"int", i32}, {"unsigned int", u32}, {"long", i64},
      {"long long", i64}, {"unsigned long", u64}, {"unsigned long long", u64},
      {"double2", f64}, {"double3", f64}, {"double4", f64}, {"float2", f32}, {"float3", f32}, {"float4", f32},
      {"int2", i32}, {"int3", i32}, {"int4", i32}, {"uint2", u32}, {"uint3", u32}, {"uint4", u32},
      {"char4", i8}, {"uchar2", u8}, {"uchar3", u8}, {"uchar4", u8}, {"short2", i16}, {"ushort2", u16},
      {"__half", f16}, {"__half2", f16}, {"Half", f16}, {"half_t", f16}, {"half", f16}, {"_Float16", f16},
      {"__nv_bfloat16", bf16}, {"__nv_bfloat162", bf16}, {"BFloat16", bf16}, {"bfloat16_t", bf16},
      {"__nv_fp8_e4m3", f8e4m3}, {"Float8_e4m3fn", f8e4m3}, {"float_e4m3_t", f8e4m3},
      {"__nv_fp8_e5m2", f8e5m2}, {"Float8_e5m2", f8e5m2}, {"float_e5m2_t", f8e5m2}, {"tfloat32_t", f32},
      {"complex<float>", c64}, {"complex<double>", c128}};
  return names;
}

// Libraries string these together between underscores, as in sm90_xmma_gemm_bf16bf16_bf16f32_f32.
const Names& library_words() {
  static const Names names{
      {"f64", f64}, {"fp64", f64}, {"dgemm", f64}, {"f32", f32}, {"fp32", f32}, {"tf32", f32}, {"sgemm", f32},
      {"f16", f16}, {"fp16", f16}, {"float16", f16}, {"hgemm", f16}, {"bf16", bf16}, {"bfloat16", bf16},
      {"e4m3", f8e4m3}, {"float8", f8e4m3}, {"fp8", f8e4m3}, {"e5m2", f8e5m2}, {"i8", i8}, {"i32", i32},
      {"cf32", c64}, {"cgemm", c64}, {"cf64", c128}, {"zgemm", c128}};
  return names;
}
// clang-format on

constexpr std::array<std::string_view, 11> kTellingLibraries{
    "at::native::", "cutlass", "cublas", "cudnn", "cusparse", "_xmma_", "nvjet_", "_fft", "cub::", "flash::", "gemm"};

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_word_letter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

// The length of the longest of the names that the text begins with, which is added to `found`.
std::size_t take_name(const Names& names, std::string_view text, bool whole_word, std::vector<ElementType>& found) {
  for (auto at = names.upper_bound(text); at != names.begin() && std::prev(at)->first[0] == text[0];) {
    const auto& [name, type] = *--at;
    const bool runs_on = text.size() > name.size() && is_word_letter(text[name.size()]) && is_word_letter(name.back());
    if (!text.starts_with(name) || (whole_word && runs_on)) continue;
    found.push_back(type);
    return name.size();
  }
  return 0;
}

void add_library_words(std::string_view word, std::vector<ElementType>& found) {
  const bool is_nvjet = word.starts_with("nvjet_");
  while (!word.empty()) {
    std::string_view piece = word.substr(0, word.find('_'));
    word.remove_prefix(std::min(piece.size() + 1, word.size()));
    // In nvjet_sm90_qqtst_64x8, the letters are the types of the operands, and the last that of the result.
    if (constexpr std::string_view kLetters = "dshtqr";
        is_nvjet && !piece.empty() && piece.find_first_not_of(kLetters) == std::string_view::npos)
      return found.push_back(static_cast<ElementType>(kLetters.find(piece.back())));
    std::vector<ElementType> types;
    while (const std::size_t taken = piece.empty() ? 0 : take_name(library_words(), piece, false, types))
      piece.remove_prefix(taken);
    if (piece.empty()) found.insert(found.end(), types.begin(), types.end());
  }
}

// Floats first, since most integers in a name are the types of indices.
std::vector<ElementType> types_in(std::string_view text) {
  std::vector<ElementType> found;
  while (!text.empty()) {
    std::size_t taken = take_name(language_types(), text, true, found);
    if (taken == 0) {
      taken = std::ranges::find_if_not(text, is_word_letter) - text.begin();
      const std::string_view word = text.substr(0, taken);
      add_library_words(word, found);
      // What the demangler gave up on is still there, with lengths for separators.
      for (const std::string_view name : {"6half_t", "10bfloat16_t", "8BFloat16", "4Half", "12float_e4m3_t"})
        if (contains(word, name)) found.push_back(language_types().at(name.substr(name.find_first_not_of("0124689"))));
    }
    text.remove_prefix(std::max<std::size_t>(taken, 1));
  }
  std::stable_partition(found.begin(), found.end(), is_floating);
  return found;
}

std::string_view without_qualifiers(std::string_view type) {
  for (const std::string_view word : {"restrict", "__restrict", "volatile", "const"})
    if (type = trimmed(type);
        type.size() > word.size() && type.ends_with(word) && !is_word_letter(type[type.size() - word.size() - 1]))
      type.remove_suffix(word.size());
  return trimmed(type);
}

// char* and void* stand for anything.
std::optional<ElementType> pointee_of(std::string_view parameter) {
  std::string_view type = without_qualifiers(parameter);
  if (!type.ends_with('*')) return std::nullopt;
  type = without_qualifiers(type.substr(0, type.size() - 1));
  if (type.ends_with('*')) return u64;
  if (const std::size_t scope = type.rfind("::", type.find('<')); scope != std::string_view::npos)
    type.remove_prefix(scope + 2);
  const auto found = language_types().find(type);
  return found == language_types().end() ? std::nullopt : std::optional{found->second};
}

bool points_to_any(std::string_view parameter, std::initializer_list<std::string_view> names) {
  const std::string_view type = without_qualifiers(parameter);
  return type.ends_with('*') && std::ranges::count(names, without_qualifiers(type.substr(0, type.size() - 1))) != 0;
}

bool points_to_struct(std::string_view parameter) {
  return without_qualifiers(parameter).ends_with('*') && !pointee_of(parameter) &&
         !points_to_any(parameter, {"void", "char"});
}

}  // namespace

bool is_framework_fill(std::string_view symbol) {
  return symbol.starts_with("_ZN2at6native") && contains(symbol, "11FillFunctorI");
}

bool points_to_const(std::string_view parameter) { return without_qualifiers(parameter).ends_with(" const*"); }

bool points_to_number(std::string_view parameter) {
  return pointee_of(parameter) && std::ranges::count(parameter, '*') == 1;
}

TypeHints type_hints(std::string_view kernel_name, std::string_view parameter) {
  TypeHints hints{pointee_of(parameter), types_in(parameter)};
  const auto is_in_name = [&](std::string_view part) { return contains(kernel_name, part); };
  hints.is_telling = (!hints.mentioned.empty() && is_floating(hints.mentioned[0])) ||
                     std::ranges::any_of(kTellingLibraries, is_in_name);
  std::ranges::copy(types_in(kernel_name), std::back_inserter(hints.mentioned));
  std::stable_partition(hints.mentioned.begin(), hints.mentioned.end(), is_floating);
  hints.has_structs = points_to_struct(parameter);
  hints.may_hold_others = points_to_const(parameter) || std::ranges::count(parameter, '*') > 1;
  hints.may_carry_floats = points_to_any(parameter, {"unsigned char", "unsigned short", "int4", "uint2", "uint4"});
  // PyTorch's kernels are templates over their element types, or move elements as opaque words.
  hints.has_no_floats =
      is_in_name("at::native::") && is_in_name("<") && std::ranges::none_of(hints.mentioned, is_floating);
  // cuDNN's generated kernels say f16 for either of the two.
  if (is_in_name("cudnn_generated") && is_in_name("_f16_")) hints.mentioned = {bf16, f16, f32};
  const bool is_transform = is_in_name("kernel_arguments_t") || is_in_name("_fft<") || is_in_name("_r2c") ||
                            (is_in_name("postprocess_kernel") && is_in_name("real_complex_args_t"));
  hints.is_complex = (!hints.mentioned.empty() && is_complex(hints.mentioned[0])) ||
                     (is_transform && !is_in_name("c2r") && !is_in_name("C2R"));
  std::ranges::transform(hints.mentioned, hints.mentioned.begin(), part_of);
  return hints;
}

}  // namespace reprise::numeric
