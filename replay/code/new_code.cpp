#include "replay/code/new_code.hpp"

#include "driver/nvrtc.hpp"
#include "image/kernel_finder.hpp"

namespace reprise::replay {
namespace {

constexpr std::uint64_t kLargestSource = 16 << 20;

// The recorded instances of templates that the source seems to define.
std::vector<std::string> instances_in(const std::string& source, const std::set<std::string>& names) {
  const auto is_word_letter = [&](std::size_t at) {
    return at < source.size() && (std::isalnum(static_cast<unsigned char>(source[at])) != 0 || source[at] == '_');
  };
  const auto is_kernel = [&](const std::string& word) {
    for (std::size_t at = 0; (at = source.find(word, at)) != std::string::npos; ++at) {
      const std::size_t declaration = source.rfind("__global__", at);
      if (!is_word_letter(at - 1) && !is_word_letter(at + word.size()) && declaration != std::string::npos &&
          source.find_first_of(";{", declaration) > at)
        return true;
    }
    return false;
  };
  std::vector<std::string> instances;
  for (std::string name : names) {
    constexpr std::string_view kAnonymous = "(anonymous namespace)::";
    for (std::size_t found = 0; (found = name.find(kAnonymous)) != std::string::npos;)
      name.erase(found, kAnonymous.size());
    const std::string outer = name.substr(0, name.find('<'));
    if (outer != name && is_kernel(outer.substr(outer.rfind(':') + 1))) instances.push_back(name);
  }
  return instances;
}

std::vector<std::string> plain_types(const std::string& symbol) {
  std::vector<std::string> types = parameter_types(symbol);
  for (std::string& type : types)
    for (const std::string_view word : {" const", " volatile", " restrict"})
      for (std::size_t at = 0; (at = type.find(word)) != std::string::npos;) type.erase(at, word.size());
  return types;
}

}  // namespace

NewCode::NewCode(const std::vector<std::string>& files, const std::vector<std::string>& nvrtc_options,
                 const capture::Process& process, const capture::Selection& selection, std::uint32_t architecture)
    : process_{process}, architecture_{architecture} {
  if (files.empty()) return;
  std::map<std::string, std::vector<const capture::Kernel*>> namesakes;
  for (const auto& [id, kernel] : process.kernels()) {
    recorded_.emplace(template_name(kernel.symbol), &kernel);
    recorded_names_.insert(qualified_name(kernel.symbol));
    namesakes[demangle(kernel.symbol)].push_back(&kernel);
  }
  for (std::size_t file = 0; file < files.size(); ++file) read(files[file], nvrtc_options, file);
  for (const auto& [name, kernels] : namesakes) {
    if (found_.contains(qualified_name(kernels[0]->symbol))) {
      match(kernels, selection);
    } else {
      for (const capture::Kernel* kernel : kernels) look_for_other_instantiation(*kernel);
    }
  }
}

void NewCode::read(const fs::path& path, const std::vector<std::string>& nvrtc_options, std::size_t file) {
  if (path.extension() == ".cu" || path.extension() == ".cuh") {
    const std::string source = read_text_file(path, kLargestSource);
    return add({image::CodeKind::cubin,
                compile_cuda(path, source, instances_in(source, recorded_names_), architecture_, nvrtc_options)},
               file);
  }
  const File opened = File::open(path);
  try {
    bool has_code = false;
    const std::size_t images = image::each_code_in(MappedFile{opened}.bytes(), architecture_, [&](image::Code code) {
      has_code = true;
      add(std::move(code), file);
    });
    if (images == 0) fail("it holds no GPU code; pass a cubin, PTX, a fatbin, a library or executable, or a .cu file");
    if (!has_code) fail("it has no code for this GPU; build it with -arch=sm_{}", architecture_);
  } catch (const Error& error) {
    fail("cannot use {}: {}", path.string(), error.what());
  }
}

void NewCode::add(image::Code code, std::size_t file) {
  const image::Code& kept = code_.emplace_back(std::move(code));
  std::shared_ptr<const ModuleOutline> outline;
  for (const std::string& symbol : image::kernels_in(kept)) {
    const std::string family = template_name(symbol);
    if (!recorded_.contains(family)) continue;
    instantiations_[family].insert(symbol);
    if (!recorded_names_.contains(qualified_name(symbol))) continue;
    if (!outline) outline = std::make_shared<ModuleOutline>(kept);
    found_.emplace(qualified_name(symbol), Found{{symbol, outline, &kept}, file});
  }
  if (!outline) code_.pop_back();
}

KernelBuild NewCode::build_of(const capture::Kernel& kernel) {
  static const auto unknown = std::make_shared<const ModuleOutline>();
  KernelBuild build{kernel.symbol, unknown};
  const auto module = kernel.module ? process_.modules().find(*kernel.module) : process_.modules().end();
  if (module == process_.modules().end()) return build;
  const auto [outlines, is_new] = outlines_.try_emplace(module->first);
  if (is_new) {
    const Bytes bytes = process_.chunks().read_image(module->second);
    for (const image::Code& code : image::choose_code(bytes, architecture_)) {
      outlines->second.push_back(std::make_shared<ModuleOutline>(code));
      if (code.bytes.size() == bytes.size()) bare_modules_.insert(module->first);
    }
  }
  for (const auto& outline : outlines->second)
    if (outline->machine_code.contains(kernel.symbol)) build.module = outline;
  build.is_specialised = bare_modules_.contains(module->first) && build.module->machine_code.size() == 1 &&
                         !kernel.symbol.starts_with("_Z");
  return build;
}

// The right overload and source file, then the earliest of the files given, then machine code.
std::vector<KernelBuild> NewCode::candidates_for(const KernelBuild& kernel) const {
  std::map<std::tuple<bool, bool, std::size_t, bool>, std::vector<KernelBuild>> ranked;
  const auto [first, last] = found_.equal_range(qualified_name(kernel.symbol));
  for (auto found = first; found != last; ++found) {
    const auto& [build, file] = found->second;
    ranked[{demangle(build.symbol) != demangle(kernel.symbol),
            stable_symbol(build.symbol) != stable_symbol(kernel.symbol), kernel.is_specialised ? 0 : file,
            build.code->kind == image::CodeKind::ptx}]
        .push_back(build);
  }
  return ranked.begin()->second;
}

void NewCode::match(const std::vector<const capture::Kernel*>& namesakes, const capture::Selection& selection) {
  if (namesakes.size() > 1 && !selected_) {
    selected_.emplace();
    selection.each_launch(process_, [&](const capture::Launch& launch) {
      selected_->insert(launch.kernel);
      for (const capture::StoredNode& node : launch.nodes) selected_->insert(node.kernel.value_or(launch.kernel));
    });
  }
  std::vector<KernelBuild> recorded;
  for (const capture::Kernel* kernel : namesakes)
    recorded.emplace_back(build_of(*kernel)).is_selected = !selected_ || selected_->contains(kernel->id);
  for (std::size_t i = 0; i < recorded.size(); ++i) {
    const std::vector<KernelBuild> candidates = candidates_for(recorded[i]);
    const auto [build, problem] = pair_kernel(recorded[i], recorded, candidates);
    if (!problem.empty()) matches_[namesakes[i]->id] = {.problem = problem};
    if (build != nullptr)
      matches_[namesakes[i]->id] = {build->code, build->symbol, build->has_code_of(recorded[i]),
                                    build->module->hash == recorded[i].module->hash};
  }
}

// A library may instantiate the same template, as cuBLAS does CUTLASS's. Then the files' instantiations were all in
// other recorded modules already.
void NewCode::look_for_other_instantiation(const capture::Kernel& kernel) {
  const std::string family = template_name(kernel.symbol);
  if (!instantiations_.contains(family)) return;
  const auto [first, last] = recorded_.equal_range(family);
  std::set<const ModuleOutline*> rebuilt;
  for (auto other = first; other != last; ++other)
    if (other->second->module != kernel.module && found_.contains(qualified_name(other->second->symbol)))
      rebuilt.insert(build_of(*other->second).module.get());
  for (const std::string& symbol : instantiations_.at(family)) {
    if (std::ranges::any_of(rebuilt, [name = demangle(symbol)](const auto* one) { return one->names.contains(name); }))
      continue;
    matches_[kernel.id].problem = fmt::format(
        "the new code has {} and not this instantiation, so it was not run; record the new build, and use diff",
        short_name(symbol));
    return;
  }
}

const NewCode::Match* NewCode::find(const capture::Kernel& recorded) const {
  const auto found = matches_.find(recorded.id);
  return found == matches_.end() ? nullptr : &found->second;
}

void check_signatures(const std::string& recorded_symbol, const std::string& new_symbol) {
  const std::vector<std::string> recorded = plain_types(recorded_symbol);
  const std::vector<std::string> now = plain_types(new_symbol);
  if (!recorded.empty() && !now.empty() && recorded != now)
    fail("the new code is {}, which takes other arguments than those recorded; record the new build, and use diff",
         demangle(new_symbol));
}

}  // namespace reprise::replay
