#include "image/kernel_name.hpp"

#include <gmock/gmock.h>

namespace reprise::test {
namespace {

TEST(LocalKernelNames, AreTheSameWhereverTheyWereBuilt) {
  struct Builds {
    const char* here;
    const char* there;
    const char* name;
  };
  for (const auto& [here, there, name] : std::initializer_list<Builds>{
           {"_ZN31_GLOBAL__N__e7a679af_4_a_cu_ptr5scaleEPf", "_ZN36_GLOBAL__N__0badcafe_4_a_cu_123456785scaleEPf",
            "(anonymous namespace)::scale(float*)"},
           {"_ZN2v231_GLOBAL__N__e7a679af_4_a_cu_ptr4gainE", "_ZN2v231_GLOBAL__N__0badcafe_4_a_cu_ptr4gainE",
            "v2::(anonymous namespace)::gain"},
           {"__nv_static_20__e7a679af_4_a_cu_ptr__Z5scalePf", "__nv_static_21__0badcafe_4_a_cu_main__Z5scalePf",
            "scale(float*)"},
           {"_Z3lamIZN29_INTERNAL_e7a679af_4_a_cu_ptr4hostEPfEUlvE_EvT_",
            "_Z3lamIZN29_INTERNAL_0badcafe_4_a_cu_ptr4hostEPfEUlvE_EvT_",
            "void lam<host(float*)::{lambda()#1}>(host(float*)::{lambda()#1})"}}) {
    EXPECT_EQ(stable_symbol(here), stable_symbol(there));
    EXPECT_EQ(demangle(here), name);
    EXPECT_EQ(demangle(stable_symbol(there)), name);
  }
}

TEST(ShortNames, SayWhatAnElementwiseKernelComputes) {
  for (const auto& [symbol, name] : std::initializer_list<std::pair<const char*, const char*>>{
           {"_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_",
            "add<float>"},
           {"_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_13BinaryFunctorIN3c108BFloat16ES4_S4_NS0_15binary_"
            "internal10MulFunctorIfEEEESt5arrayIPcLm3EEEEviT0_T1_",
            "mul<BFloat16>"},
           {"_ZN2at6native29vectorized_elementwise_kernelILi4EZZZNS0_17rsqrt_kernel_cudaERNS_"
            "18TensorIteratorBaseEENKUlvE0_clEvENKUlvE0_clEvEUlfE_St5arrayIPcLm2EEEEviT0_T1_",
            "rsqrt<float>"}})
    EXPECT_EQ(short_name(symbol), name);
}

TEST(LocalKernelNames, StillTellTwoFilesApart) {
  EXPECT_NE(stable_symbol("_ZN31_GLOBAL__N__e7a679af_4_a_cu_ptr5scaleEPf"),
            stable_symbol("_ZN31_GLOBAL__N__e7a679af_4_b_cu_ptr5scaleEPf"));
  EXPECT_NE(stable_symbol("__nv_static_20__e7a679af_4_a_cu_ptr__Z5scalePf"),
            stable_symbol("__nv_static_20__e7a679af_4_b_cu_ptr__Z5scalePf"));
}

TEST(LocalKernelNames, ThatOnlyLookLocalStayAsTheyAre) {
  for (const char* symbol : {"", "scale", "_INTERNAL", "copy_INTERNAL_2", "__nv_static_99_x", "_ZN12_GLOBAL__N_11fEv"})
    EXPECT_EQ(stable_symbol(symbol), symbol);
  EXPECT_EQ(demangle("_ZN14MY_INTERNAL_NS1fEv"), "MY_INTERNAL_NS::f()");
}

TEST(LocalKernelNames, InstantiationsShareTheirTemplatesName) {
  EXPECT_EQ(template_name("_Z6squareILi4EEvPf"), "square");
  EXPECT_EQ(template_name("_Z6squareILi8EEvPf"), "square");
}

}  // namespace
}  // namespace reprise::test
