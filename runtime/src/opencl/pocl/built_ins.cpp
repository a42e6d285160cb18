#include "opencl/pocl/built_ins.hpp"

#include <fmt/core.h>

#include "opencl/pocl/words.hpp"

namespace tonnage::runtime {
namespace {

/// In `form`, {f} is a name, {t} a type, {n} a vector's length, {u} the unsigned integer of the
/// type's size, {b} what a comparison gives, and {r} the type in a conversion's name.
struct BuiltInFamily {
  std::string_view names, types, form;
  std::string_view lengths = "1 2 4 8 16";
  std::string_view attribute = "const";
};

constexpr std::string_view kFloats = "float double";
constexpr std::string_view kIntegers = "char uchar short ushort int uint long ulong";
constexpr std::string_view kNumbers = "char uchar short ushort int uint long ulong float double";
constexpr std::string_view kVectors = "2 4 8 16";

constexpr BuiltInFamily kBuiltIns[] = {
    {"get_global_id get_global_size get_group_id get_local_id get_local_size get_num_groups",
     "uint", "size_t {f}(uint)", "1"},
    {"barrier", "uint", "void {f}(uint)", "1", "convergent"},
    {"mem_fence read_mem_fence write_mem_fence", "uint", "void {f}(uint)", "1", ""},
    {"acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi erf erfc exp exp2 expm1 fabs floor "
     "log log1p log2 rint round rsqrt sign sin sinh sinpi sqrt tan tanh trunc",
     kFloats, "{t}{n} {f}({t}{n})"},
    {"native_exp native_exp2 native_log native_recip native_rsqrt", "float", "{t}{n} {f}({t}{n})"},
    {"atan2 copysign fmax fmin fmod hypot pow", kFloats, "{t}{n} {f}({t}{n}, {t}{n})"},
    {"fma mad", kFloats, "{t}{n} {f}({t}{n}, {t}{n}, {t}{n})"},
    {"isfinite isinf isnan isnormal signbit", kFloats, "{b}{n} {f}({t}{n})"},
    {"abs", kIntegers, "{u}{n} {f}({t}{n})"},
    {"clz popcount", kIntegers, "{t}{n} {f}({t}{n})"},
    {"mul_hi rotate", kIntegers, "{t}{n} {f}({t}{n}, {t}{n})"},
    {"max min", kNumbers, "{t}{n} {f}({t}{n}, {t}{n})"},
    {"clamp", kNumbers, "{t}{n} {f}({t}{n}, {t}{n}, {t}{n})"},
    {"all any", "char short int long", "int {f}({t}{n})"},
    {"convert_char convert_uchar convert_short convert_ushort convert_int convert_uint "
     "convert_long "
     "convert_ulong convert_float",
     kNumbers, "{r}{n} {f}{n}({t}{n})"},
    {"vload_half vloada_half", "float", "float{n} {f}{n}(size_t, const global half*)", "1 2 4 8 16",
     "pure"},
    {"vload_half", "float", "float{n} {f}{n}(size_t, const half*)", "1 2 4 8 16", "pure"},
    {"vstore_half vstorea_half", kFloats, "void {f}{n}({t}{n}, size_t, global half*)", "1 2 4 8 16",
     ""},
    {"vstore_half", "float", "void {f}{n}({t}{n}, size_t, half*)", "2 4 8 16", ""},
    {"vstore_half_rte", kFloats, "void {f}({t}, size_t, half*)", "1", ""},
    {"vload", kNumbers, "{t}{n} {f}{n}(size_t, const global {t}*)", kVectors, "pure"},
    {"vstore", kNumbers, "void {f}{n}({t}{n}, size_t, global {t}*)", kVectors, ""},
    {"atomic_inc", "int uint", "{t} {f}(volatile global {t}*)", "1", ""},
    {"atomic_inc", "int uint", "{t} {f}(volatile local {t}*)", "1", ""},
};

void Declare(std::string& text, const BuiltInFamily& family, std::string_view name,
             std::string_view length) {
  for (const std::string_view type : WordsOf(family.types)) {
    const bool is_double = type == "double";
    const std::string form = fmt::format(
        fmt::runtime(family.form), fmt::arg("f", name), fmt::arg("t", type), fmt::arg("n", length),
        fmt::arg("u", fmt::format("u{}", type.substr(type.starts_with('u')))),
        fmt::arg("b", is_double && !length.empty() ? "long" : "int"),
        fmt::arg("r", name.substr(name.find('_') + 1)));
    const std::string line =
        fmt::format("__attribute__((overloadable, {})) {};\n", family.attribute, form);
    text += is_double ? fmt::format("#ifdef cl_khr_fp64\n{}#endif\n", line) : line;
  }
}

}  // namespace

std::string DeclareBuiltIns(std::string_view source) {
  const Words mentioned = WordsOf(source);
  std::string text;
  for (const BuiltInFamily& family : kBuiltIns) {
    for (const std::string_view name : WordsOf(family.names)) {
      for (std::string_view length : WordsOf(family.lengths)) {
        if (length == "1") length = "";
        // Where the length is a part of the name, a macro may paste it on.
        if (mentioned.contains(name) || mentioned.contains(fmt::format("{}{}", name, length)))
          Declare(text, family, name, length);
      }
    }
  }
  return text;
}

}  // namespace tonnage::runtime
