#pragma once

#include <map>
#include <memory>

#include "capture/read/cursor.hpp"
#include "image/fatbin.hpp"
#include "image/rebind.hpp"
#include "replay/code/new_code.hpp"
#include "replay/code/new_variables.hpp"
#include "replay/memory/texture_references.hpp"
#include "replay/worker/gpu.hpp"

namespace reprise::replay {

// A one-to-one swap of 8-byte words, so that doing it backwards undoes it whatever memory holds.
using WordSwap = std::map<std::uint64_t, std::uint64_t>;
// Extends old -> new pairs until every word that is swapped in is also swapped out.
WordSwap close_swap(const WordSwap& pairs);

// The code of a launch, with its variables at their recorded addresses.
Bytes rebound_cubin(const capture::Cursor& cursor, std::uint32_t architecture);

struct LoadedModule {
  // The code reads __constant__ variables from the driver's copy, so they are copied there before each launch.
  struct Constant {
    CUdeviceptr recorded;
    CUdeviceptr loaded;
    std::size_t size;
  };

  CUmodule handle = nullptr;
  Bytes cubin;  // if it is kept
  std::vector<Constant> constants;
  std::optional<NewVariables> new_variables;
  std::vector<BoundReference> textures;
  image::Hazards hazards;
  bool from_ptx = false;
  // Under -rdc and -G, function pointers are code addresses, which move.
  WordSwap functions;
  CUdeviceptr to_loaded = 0;  // `functions` on the GPU, forwards and backwards
  CUdeviceptr to_recorded = 0;
};

// Loads recorded code so that it uses the recorded addresses of its variables.
class Modules {
 public:
  explicit Modules(const Gpu& gpu) : gpu_{gpu} {}
  // One that loads the same code again. It keeps the cubins, so it compiles PTX itself, and does not leave that to the
  // driver.
  Modules for_patching() const {
    Modules copy{gpu_};
    std::tie(copy.keeps_cubins_, copy.images_) = std::tuple{true, images_};
    return copy;
  }

  struct Function {
    CUfunction handle;
    const LoadedModule& module;
    NewVariables::ForLaunch variables{};
  };
  // The kernel of the cursor's launch.
  Function function(const capture::Cursor& cursor);
  // The same from new code. Throws an Error unless it takes the recorded arguments and variables.
  Function function(const capture::Cursor& cursor, const NewCode::Match& match);

 private:
  struct Image {
    Bytes bytes;
    std::vector<image::Code> code;
  };

  // `variables` are those of new code.
  LoadedModule load(const capture::Cursor& cursor, const capture::Module& module, const Bytes& image,
                    const image::Code& code, const NewVariables* variables = nullptr) const;
  LoadedModule load_new(const capture::Cursor& cursor, const capture::Module& module, const image::Code& code) const;
  void check_parameters(const capture::Kernel& recorded, CUfunction function) const;
  CUfunction find_kernel(const LoadedModule& loaded, const std::string& symbol) const;
  CUmodule load_bytes(Bytes bytes, const capture::Module& module) const;
  CUdeviceptr variable(CUmodule module, const std::string& name) const;
  void pair_functions(const capture::Module& module, const NewVariables* variables, LoadedModule& loaded) const;

  const Gpu& gpu_;
  bool keeps_cubins_ = false;
  std::shared_ptr<std::map<std::uint32_t, Image>> images_ = std::make_shared<std::map<std::uint32_t, Image>>();
  std::map<std::pair<std::uint32_t, std::size_t>, LoadedModule> loaded_;  // by module, and index into its code
  // By the module whose variables it uses.
  std::map<std::pair<std::uint32_t, const image::Code*>, LoadedModule> new_modules_;
};

}  // namespace reprise::replay
