#include <gmock/gmock.h>

#include <random>

#include "base/error.hpp"
#include "image/cubin.hpp"
#include "image/instructions.hpp"
#include "image/line_table.hpp"
#include "image/rebind.hpp"
#include "image/variables.hpp"
#include "support/scratch.hpp"

namespace reprise::test {
namespace {

using namespace image;
using testing::Pair;
using testing::UnorderedElementsAre;

Bytes built(const char* name) { return read_file(test_folder() / "images" / name, SIZE_MAX); }

std::map<std::string, VariableKind> kinds_in(const Code& code) {
  std::map<std::string, VariableKind> kinds;
  for (const Variable& variable : variables_of(code)) kinds[variable.name] = variable.kind;
  return kinds;
}

TEST(Images, AreMeasuredFromAPointerAlone) {
  for (const char* name : {"first.cubin", "first.fatbin", "first.ptx"}) {
    Bytes padded = built(name);
    padded.resize(padded.size() + 100);
    EXPECT_EQ(measure(padded.data()).size(), padded.size() - 100) << name;
  }
  const Bytes fatbin = built("first.fatbin");
  const std::array<std::uint64_t, 3> wrapper{0x1466243b1, reinterpret_cast<std::uint64_t>(fatbin.data()), 0};
  EXPECT_EQ(measure(wrapper.data()).data(), fatbin.data());
}

TEST(Images, EachInstructionHasALineOfItsOwnKernel) {
  const Bytes cubin = choose_code(built("checked-first.fatbin"), TEST_ARCHITECTURE).at(0).bytes;
  const Bytes file = built("checked.cu");
  const std::string_view source = text_of(file);
  const auto line_of = [&](std::string_view text) {
    return 1 + std::ranges::count(source.substr(0, source.find(text)), '\n');
  };
  for (const std::string symbol : {"checked_fill", "checked_gather", "checked_count"}) {
    const SourceLine found = source_line(cubin, symbol, 0x20).value();
    EXPECT_THAT(found.file, testing::EndsWith("checked.cu"));
    EXPECT_EQ(found.line, line_of("KERNEL " + symbol)) << symbol;
  }
  EXPECT_FALSE(source_line(cubin, "checked_fill", 1 << 20));
  EXPECT_FALSE(source_line(built("first.cubin"), "axpy", 0));
  EXPECT_TRUE(instructions_of(cubin, "checked_release").releases_dependents);
  EXPECT_FALSE(instructions_of(cubin, "checked_fill").releases_dependents);
}

TEST(Images, TheirInstructionsTellHowAKernelIsOrdered) {
  const Bytes cubin = choose_code(built("checked-first.fatbin"), TEST_ARCHITECTURE).at(0).bytes;
  for (const std::string symbol :
       {"checked_scale", "checked_sum", "checked_total", "checked_await", "checked_depend"}) {
    const Instructions code = instructions_of(cubin, symbol);
    EXPECT_EQ(code.orders_blocks, symbol != "checked_scale" && symbol != "checked_sum") << symbol;
    EXPECT_EQ(code.has_atomics, symbol == "checked_sum" || symbol == "checked_total") << symbol;
    EXPECT_EQ(code.waits_first, symbol == "checked_depend") << symbol;
  }
  EXPECT_EQ(Cubin{cubin}.architecture(), TEST_ARCHITECTURE);
}

TEST(Images, AFatbinIsTrimmedToOneGpusCubinAndThePtx) {
  const Bytes fatbin = built("first.fatbin");
  const Bytes trimmed = trim(fatbin, std::array{std::uint32_t{TEST_ARCHITECTURE}});
  EXPECT_EQ(choose_code(fatbin, 75).size(), 1);
  EXPECT_TRUE(choose_code(trimmed, 75).empty());
  EXPECT_EQ(choose_code(trimmed, TEST_ARCHITECTURE).at(0).kind, CodeKind::cubin);
  EXPECT_EQ(choose_code(trimmed, 990).at(0).kind, CodeKind::ptx);
}

TEST(Images, CubinsAndPtxNameTheSameVariablesHoweverTheyAreCompressed) {
  const std::pair<const char*, std::uint32_t> cases[] = {
      {"first.cubin", TEST_ARCHITECTURE}, {"first-lz4.fatbin", TEST_ARCHITECTURE}, {"first.fatbin", 990}};
  for (const auto& [name, architecture] : cases)
    EXPECT_THAT(
        kinds_in(choose_code(built(name), architecture).at(0)),
        UnorderedElementsAre(Pair("weights", VariableKind::constant), Pair("counter", VariableKind::global),
                             Pair("counter_alias", VariableKind::global), Pair("odd_sized", VariableKind::global),
                             Pair("managed_total", VariableKind::managed)));
}

TEST(Images, PtxDeclarationsAreToldFromCommentsParametersAndInstructions) {
  const std::string_view ptx = R"(
    // .global .u32 commented;
    .file 1 "a .global b;"
    .visible .global .align 4 .u32 first[2] = {1, 2}, $second = generic(first);
    .global .texref picture; /* .const .u32 hidden; */
    .entry k(.param .u64 .ptr .global .align 8 parameter) { ld.global.u32 %r1, [first]; }
    .const .b8 last[3];)";
  EXPECT_THAT(kinds_in({CodeKind::ptx, copy_of(bytes_of(ptx))}),
              UnorderedElementsAre(Pair("first", VariableKind::global), Pair("$second", VariableKind::global),
                                   Pair("last", VariableKind::constant)));
}

TEST(Rebinding, WritesTheAddressAndDropsOnlyThoseRelocations) {
  const Bytes original = built("first.cubin");
  Bytes rebound = original;
  rebind(rebound, {{"counter", 0x7f0012345600}});
  const Cubin before{original};
  const Cubin after{rebound};
  std::size_t applied = 0;
  for (const Cubin::Relocation& relocation : before.relocations()) {
    if (relocation.symbol->name != "counter") continue;
    EXPECT_EQ(load<std::uint64_t>(after.contents(after.sections()[relocation.target]), relocation.offset),
              0x7f0012345600);
    ++applied;
  }
  EXPECT_EQ(applied, 2);  // in the code's bank of addresses, and in counter_alias
  EXPECT_EQ(after.relocations().size(), before.relocations().size() - applied);
}

TEST(Rebinding, ChangesBothFormsOfBlackwellsCode) {
  for (const char* name : {"first-100.cubin", "first-120.cubin"}) {
    const Bytes original = built(name);
    Bytes rebound = original;
    rebind(rebound, {{"counter", 0x7f0012345600}});
    const Cubin before{original};
    const Cubin after{rebound};
    for (const auto form : {&Cubin::relocations, &Cubin::mercury_relocations}) {
      std::vector<Cubin::Relocation> applied = (before.*form)();
      const std::size_t others = std::erase_if(applied, [](const auto& one) { return one.symbol->name != "counter"; });
      EXPECT_EQ(applied.size(), 2) << name;
      EXPECT_EQ((after.*form)().size(), others) << name;
      for (const Cubin::Relocation& one : applied)
        EXPECT_EQ(load<std::uint64_t>(after.contents(after.sections()[one.target]), one.offset), 0x7f0012345600);
    }
    EXPECT_FALSE(hazards_of(original).variables_in_mercury_code) << name;
  }
  EXPECT_TRUE(hazards_of(built("first-120-debug.cubin")).variables_in_mercury_code);
}

TEST(Rebinding, RefusesARelocationTypeThatItDoesNotKnow) {
  Bytes bytes = built("first.cubin");
  const Cubin cubin{bytes};
  for (const Cubin::Relocation& relocation : cubin.relocations())
    store(bytes, relocation.entry.data() - bytes.data() + offsetof(Elf64_Rel, r_info), std::uint32_t{0x77});
  EXPECT_THROW(rebind(bytes, {{"counter", 1}}), Error);
}

TEST(Images, DamagedOnesGiveAnErrorOrAnAnswer) {
  std::mt19937 random{5};
  int errors = 0;
  for (const char* name : {"first.cubin", "first-lz4.fatbin", "first-120.cubin"}) {
    const Bytes whole = built(name);
    for (int trial = 0; trial < 300; ++trial) {
      Bytes damaged = copy_of(ByteView{whole}.first(trial % 4 == 0 ? 1 + random() % whole.size() : whole.size()));
      for (int i = 0; i < 30; ++i) damaged[random() % damaged.size()] = static_cast<std::byte>(random() % 32);
      try {
        for (Code& code : choose_code(damaged, TEST_ARCHITECTURE))
          if (!variables_of(code).empty() && code.kind == CodeKind::cubin) rebind(code.bytes, {{"counter", 1}});
      } catch (const Error&) {
        ++errors;
      }
    }
  }
  EXPECT_GT(errors, 100);
}

}  // namespace
}  // namespace reprise::test
