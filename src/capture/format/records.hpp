#pragma once

// Everything that a capture stores as JSON. docs/internals/format.md gives each field's meaning; a name written to a
// capture keeps that meaning for good.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.hpp"
#include "base/fields.hpp"
#include "base/hash.hpp"
#include "capture/format/tensors.hpp"
#include "capture/format/watch.hpp"
#include "driver/resources.hpp"

namespace reprise::capture {

inline constexpr std::uint32_t kFormatVersion = 2;
inline constexpr std::string_view kHashName = "philox4x32-7-sum";

// The reader refuses what lies beyond these.
inline constexpr std::uint64_t kAddressLimit = std::uint64_t{1} << 57;
inline constexpr std::uint64_t kLargestAllocation = std::uint64_t{1} << 42;
inline constexpr std::uint64_t kLargestImage = std::uint64_t{1} << 30;
inline constexpr std::uint64_t kLargestArguments = 64 << 10;
inline constexpr std::uint64_t kLargestReadback = 4 << 20;
// A pool may serve every temporary of every step, so what a larger allocation from one held at first is not logged.
inline constexpr std::uint64_t kLargestReadFromPool = 2 << 20;

enum class StateLevel { full, digest, checkpoint, none };
constexpr std::array<std::string_view, 4> enum_names(StateLevel /*unused*/) {
  return {"full", "digest", "checkpoint", "none"};
}

// Around each launch.
constexpr bool has_snapshots(StateLevel state) { return state == StateLevel::full || state == StateLevel::digest; }
constexpr bool stores_bytes(StateLevel state) { return state == StateLevel::full || state == StateLevel::checkpoint; }

enum class Scope { all, reachable };
constexpr std::array<std::string_view, 2> enum_names(Scope /*unused*/) { return {"all", "reachable"}; }

// clang-format off
enum class MemoryKind {
  device, pinned, registered, global, constant, managed_global, managed, pool, mapped, graph, array, graphics,
  imported, exported, peer
};
constexpr std::array<std::string_view, 15> enum_names(MemoryKind /*unused*/) {
  return {"device", "pinned", "registered", "global", "constant", "managed_global", "managed", "pool", "mapped",
          "graph", "array", "graphics", "imported", "exported", "peer"};
}
// clang-format on

constexpr bool is_host_writable(MemoryKind kind) {
  return kind == MemoryKind::pinned || kind == MemoryKind::registered || kind == MemoryKind::managed_global ||
         kind == MemoryKind::managed;
}

// Memory that the host, another process or another GPU can write at any moment, a launch's duration included.
constexpr bool is_shared(MemoryKind kind) {
  return is_host_writable(kind) || kind == MemoryKind::imported || kind == MemoryKind::exported ||
         kind == MemoryKind::peer;
}

struct Manifest {
  std::uint32_t format = kFormatVersion;
  std::string hash{kHashName};
  std::uint32_t chunk_size = kChunkSize;
  std::string written_by;
  std::string run;  // equal for the processes that may join this capture
  std::uint64_t started = 0;
  std::vector<std::string> command;
  REPRISE_FIELDS(format, hash, chunk_size, written_by, run, started, command)
};

struct ProcessInfo {
  std::string host;
  std::uint32_t pid = 0;
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;
  std::uint32_t driver_version = 0;
  StateLevel state = StateLevel::full;
  Scope scope = Scope::all;
  std::vector<std::string> selection;
  std::optional<std::uint32_t> rank;
  std::optional<std::uint32_t> ranks;   // how many should write here, where no launcher can tell
  std::optional<bool> extracted;        // it has only the memory that each launch needs
  std::vector<Event> on;                // with any, it has only the launches that led up to one
  std::string imported;                 // from which other tool's file
  std::optional<bool> lists_addresses;  // the journal names every chunk that seems to hold any
  REPRISE_FIELDS(host, pid, command, environment, driver_version, state, scope, selection, rank, ranks, extracted, on,
                 imported, lists_addresses)
};

// One of `process`, `unrecorded`, `launcher` and `ended` is set.
struct ProcessListEntry {
  std::optional<std::uint32_t> process{};
  std::string unrecorded{};                  // why some process could not be recorded
  std::string launcher{};                    // one of several that share the capture: its rank, or its host
  std::optional<std::uint32_t> launchers{};  // with it: how many there should be
  std::string ended{};                       // that launcher's program has ended
  REPRISE_FIELDS(process, unrecorded, launcher, launchers, ended)
};

// ---- The journal

struct Context {
  static constexpr std::string_view kType = "context";
  std::uint32_t id = 0;
  std::uint32_t device = 0;
  std::string name;
  std::uint32_t architecture = 0;
  std::uint32_t multiprocessors = 0;
  std::uint64_t memory = 0;
  std::optional<MultiprocessorResources> multiprocessor{};
  REPRISE_FIELDS(id, device, name, architecture, multiprocessors, memory, multiprocessor)
};

struct Frame {
  std::string object;         // the executable or library
  std::uint64_t address = 0;  // within the calling instruction, as that file counts
  std::string symbol{};
  Bytes build{};  // the object's build id
  REPRISE_FIELDS(object, address, symbol, build)
};

// Of the host, innermost frame first.
struct Stack {
  static constexpr std::string_view kType = "stack";
  std::uint32_t id = 0;
  std::vector<Frame> frames;
  REPRISE_FIELDS(id, frames)
};

struct PythonLine {
  std::string file;  // relative, if it lies below the folder that the program was in
  std::uint32_t line = 0;
  std::string function;
  REPRISE_FIELDS(file, line, function)
  auto operator<=>(const PythonLine&) const = default;
};

// A place in the program that launches come from. A later record with its id replaces it, since a module's path may be
// learnt only after the launch.
struct Site {
  static constexpr std::string_view kType = "site";
  std::uint32_t id = 0;
  std::optional<PythonLine> python{};
  std::string operation{};
  std::string backward{};               // the autograd node; the line and the module are then those of the forward pass
  std::optional<std::string> module{};  // of PyTorch; the outermost has the empty path
  REPRISE_STORED_AS(operation, "operator")
  REPRISE_FIELDS(id, python, operation, backward, module)
};

// A CUDA array, in the terms of CUDA_ARRAY3D_DESCRIPTOR.
struct ArrayShape {
  std::uint64_t width = 0;
  std::uint64_t height = 0;
  std::uint64_t depth = 0;
  std::uint32_t format = 0;
  std::uint32_t channels = 0;
  std::uint32_t flags = 0;
  std::optional<std::uint32_t> levels{};  // of a mipmapped array
  REPRISE_FIELDS(width, height, depth, format, channels, flags, levels)
};

// To have snapshots by tensor, a recording replaces an allocation that holds blocks by parts: one for each block, and
// others for what lies between. They are allocations with ids of their own.
inline constexpr std::uint32_t kFirstPart = 1U << 31;
constexpr bool is_part(std::uint32_t allocation) { return allocation >= kFirstPart; }

struct AddressRange {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  REPRISE_FIELDS(start, end)
};

struct Allocation {
  static constexpr std::string_view kType = "allocation";
  std::uint32_t id = 0;
  std::uint32_t context = 0;
  MemoryKind kind = MemoryKind::device;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  bool tracked = true;  // false: only its place is known
  std::optional<std::uint32_t> module{};
  std::string name{};
  std::optional<std::uint32_t> reservation{};  // a buffer may run on into the next mapping of its reservation
  std::optional<std::uint32_t> physical{};     // mappings of the same memory have the same number
  std::optional<ArrayShape> array{};           // the allocation is a linear copy of this
  std::optional<std::uint32_t> stack{};
  std::optional<std::uint32_t> site{};
  std::optional<bool> temporary{};  // it lasts only while a graph runs whole, so no snapshot has it
  REPRISE_FIELDS(id, context, kind, address, size, tracked, module, name, reservation, physical, array, stack, site,
                 temporary)

  bool holds(std::uint64_t pointer) const { return pointer - address < size; }
  AddressRange extent() const { return {address, address + size}; }
};

// A texture or surface object. Its id is from the same sequence as those of allocations.
struct Texture {
  static constexpr std::string_view kType = "texture";
  std::uint32_t id = 0;
  std::uint32_t context = 0;
  std::uint64_t handle = 0;
  bool surface = false;
  std::optional<std::uint32_t> array{};  // the allocation that stands for it
  std::optional<std::uint32_t> level{};  // when the object is over one level of a mipmapped array
  Bytes resource{};                      // CUDA_RESOURCE_DESC, without an array's handle
  Bytes sampling{};                      // CUDA_TEXTURE_DESC
  Bytes view{};                          // CUDA_RESOURCE_VIEW_DESC
  REPRISE_FIELDS(id, context, handle, surface, array, level, resource, sampling, view)
};

// Of an allocation or a texture.
struct Free {
  static constexpr std::string_view kType = "free";
  std::uint32_t id = 0;
  std::optional<std::uint32_t> stack{};
  std::optional<std::uint64_t> next_launch{};
  std::optional<std::uint32_t> site{};
  std::optional<bool> divided{};  // the memory stays, as other parts or as the allocation that it was
  REPRISE_FIELDS(id, stack, next_launch, site, divided)
};

// A numbered driver setting: a function attribute, a context limit or a JIT option.
struct Setting {
  std::uint32_t id = 0;
  std::int64_t value = 0;
  REPRISE_FIELDS(id, value)
  bool operator==(const Setting&) const = default;
};

// The address that the driver gave a function, as it stood in a module's variable.
struct FunctionPointer {
  std::string variable;
  std::uint64_t offset = 0;
  std::uint64_t value = 0;
  REPRISE_FIELDS(variable, offset, value)
};

// What a module's .texref reads. Only imported code has one.
struct TextureReference {
  std::string name;
  std::uint64_t address = 0;  // of the texels, which have no padding
  ArrayShape shape;
  bool linear = false;      // it is read by index, and needs no array
  std::uint32_t flags = 0;  // these three as the driver numbers them
  std::uint32_t filter = 0;
  std::array<std::uint32_t, 3> address_modes{};
  REPRISE_FIELDS(name, address, shape, linear, flags, filter, address_modes)
};

struct Module {
  static constexpr std::string_view kType = "module";
  std::uint32_t id = 0;
  std::uint64_t size = 0;
  std::vector<Hash> chunks;
  std::vector<Setting> jit_options;
  std::vector<FunctionPointer> function_pointers;
  std::vector<TextureReference> textures{};
  std::optional<bool> heap{};  // its code calls malloc
  REPRISE_FIELDS(id, size, chunks, jit_options, function_pointers, textures, heap)
};

struct Parameter {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  REPRISE_FIELDS(offset, size)
};

struct Kernel {
  static constexpr std::string_view kType = "kernel";
  std::uint32_t id = 0;
  std::optional<std::uint32_t> module;
  std::string symbol;
  std::vector<Parameter> parameters;
  std::optional<KernelResources> resources{};
  REPRISE_FIELDS(id, module, symbol, parameters, resources)
};

struct LaunchAttribute {
  std::uint32_t id = 0;
  Bytes value;
  REPRISE_FIELDS(id, value)
};

using Dimensions = std::array<std::uint32_t, 3>;

inline constexpr std::string_view kOverlapped =
    "it overlapped with a collective or another kernel that waits, whose writes cannot be told from its own";

struct GraphPlace {
  std::uint32_t graph = 0;
  std::uint64_t launch = 0;             // of that graph
  std::optional<std::uint32_t> node{};  // none: the whole graph, as one opaque step
  // In a graph with several branches: the node's own, and how many nodes of each it follows, itself included.
  std::optional<std::uint32_t> branch{};
  std::vector<std::uint32_t> follows{};
  std::optional<bool> programmatic{};  // an edge lets it start before the node that it depends on has ended
  std::optional<bool> splittable{};    // of a whole graph: it would have come apart, had a node been selected
  REPRISE_FIELDS(graph, launch, node, branch, follows, programmatic, splittable)
};

// The bytes that a 2D or 3D copy or memset wrote, where they have gaps between them.
struct Rows {
  std::uint64_t width = 0;
  std::uint64_t height = 0;
  std::uint64_t pitch = 0;
  std::uint64_t depth = 1;
  std::uint64_t layer_pitch = 0;
  REPRISE_FIELDS(width, height, pitch, depth, layer_pitch)
  bool operator==(const Rows&) const = default;
};

struct Call {
  static constexpr std::string_view kType = "call";
  std::string name;
  std::uint32_t result = 0;
  std::optional<std::uint32_t> stream{};
  std::optional<std::uint32_t> event{};
  std::optional<std::uint64_t> address{};
  std::optional<std::uint64_t> source{};
  std::optional<std::uint64_t> size{};
  std::optional<Rows> rows{};  // `size` then runs from the first byte to the last
  std::optional<Rows> source_rows{};
  std::optional<std::uint64_t> value{};        // what a memset writes, repeated to fill 8 bytes
  std::optional<std::uint32_t> flags{};        // of a new stream
  std::optional<std::uint32_t> thread{};       // as for a launch
  std::optional<std::uint64_t> next_launch{};  // of a call with a size
  std::optional<std::uint32_t> site{};         // the same
  std::optional<std::uint64_t> iteration{};
  std::optional<std::uint64_t> contents{};  // a checksum of the bytes of a small copy from the host
  std::optional<Tensor> source_tensor{};    // as the operator that copies it sees it
  std::optional<GraphPlace> graph{};        // of a node, in a log for forward replay
  REPRISE_FIELDS(name, result, stream, event, address, source, size, rows, source_rows, value, flags, thread,
                 next_launch, site, iteration, contents, source_tensor, graph)
};

// One of the graphs in a conditional node.
struct Body {
  std::uint32_t node = 0;
  std::uint32_t index = 0;
  REPRISE_FIELDS(node, index)
  auto operator<=>(const Body&) const = default;
};

// Of a conditional node, as the driver numbers them.
struct Condition {
  std::uint32_t type = 0;
  std::uint32_t bodies = 0;
  std::uint64_t handle = 0;
  std::uint32_t initial = 0;
  std::uint32_t flags = 0;
  std::optional<Body> made_in{};  // the handle's own graph, unless that is the outermost
  REPRISE_FIELDS(type, bodies, handle, initial, flags, made_in)
};

// Of a graph that replays whole.
struct StoredNode {
  std::uint32_t number = 0;
  std::optional<Body> inside{};
  std::vector<std::uint32_t> after{};  // earlier nodes of the same body
  // These are a launch's.
  std::optional<std::uint32_t> kernel{};
  Dimensions grid{};
  Dimensions block{};
  std::uint32_t shared = 0;
  Bytes arguments{};
  std::optional<bool> packed{};
  std::vector<LaunchAttribute> attributes{};
  std::vector<Setting> function_attributes{};

  std::vector<Call> copies{};
  std::optional<Condition> condition{};
  std::optional<std::uint64_t> frees{};   // memory that the graph was given, which so has no result
  std::optional<std::uint64_t> leaves{};  // memory that it allocates, which so has no earlier contents
  std::optional<bool> host{};             // it calls a host function, which a replay leaves out
  REPRISE_FIELDS(number, inside, after, kernel, grid, block, shared, arguments, packed, attributes, function_attributes,
                 copies, condition, frees, leaves, host)
};

struct Launch {
  static constexpr std::string_view kType = "launch";
  std::uint64_t number = 0;
  std::string call;
  std::uint32_t kernel = 0;
  std::uint32_t context = 0;
  std::uint32_t stream = 0;
  Dimensions grid{};
  Dimensions block{};
  std::uint32_t shared = 0;
  Bytes arguments;
  std::optional<bool> packed;  // the arguments came as one buffer
  std::vector<LaunchAttribute> attributes;
  std::vector<Setting> function_attributes;
  std::vector<Setting> limits;
  std::optional<std::uint64_t> before;  // offsets into the states file
  std::optional<std::uint64_t> after;
  std::string skip_reason;  // why it cannot be compared
  std::optional<GraphPlace> graph;
  std::string opaque;               // why the graph was not taken apart
  std::optional<bool> overlapped;   // other work ran beside it, and may have made some of its changes
  std::optional<bool> peers;        // GPUs of this process could reach one another's memory
  std::vector<std::string> ranges;  // the NVTX ranges around it, outermost first
  std::optional<bool> updated;      // its result is that of newer code than the one stored
  std::optional<Catch> caught;
  std::optional<std::uint32_t> stack;
  std::optional<std::uint32_t> thread;  // of the host, in the order of their first records; none for the first
  std::optional<std::uint32_t> site;
  std::optional<std::uint64_t> iteration;  // which call of the outermost module it is in, from 1
  std::vector<Tensor> tensors;             // that its arguments point to; one without a type is its block's own
  std::vector<Block> blocks;               // of a node in a log of checkpoints: those that it had when it was captured
  std::optional<bool> collective;          // in such a log: it is not replayed, and inputs give its results
  std::optional<bool> unselected;          // in such a log: it is not blamed for a NaN
  std::vector<StoredNode> nodes;  // of an opaque graph that can be replayed, each after those that it depends on
  REPRISE_STORED_AS(skip_reason, "gap")
  REPRISE_FIELDS(number, call, kernel, context, stream, grid, block, shared, arguments, packed, attributes,
                 function_attributes, limits, before, after, skip_reason, graph, opaque, overlapped, peers, ranges,
                 updated, caught, stack, thread, site, iteration, tensors, blocks, collective, unselected, nodes)
};

// A kernel node as a launch of its own, without memory.
inline Launch launch_of(const Launch& graph, const StoredNode& node) {
  Launch launch;
  std::tie(launch.number, launch.context, launch.graph, launch.limits) =
      std::tie(graph.number, graph.context, graph.graph, graph.limits);
  std::tie(launch.kernel, launch.grid, launch.block, launch.shared) =
      std::tie(node.kernel.value(), node.grid, node.block, node.shared);
  std::tie(launch.arguments, launch.packed, launch.attributes, launch.function_attributes) =
      std::tie(node.arguments, node.packed, node.attributes, node.function_attributes);
  return launch;
}

// It faulted, or never finished.
inline bool has_failed(const Launch& launch) { return launch.before && !launch.after && launch.skip_reason.empty(); }

inline bool begins_capture(std::string_view call, std::uint32_t result) {
  return result == 0 && call.starts_with("cuStreamBegin") && !call.starts_with("cuStreamBeginCaptureToCig");
}

inline bool ends_capture(std::string_view call, std::uint32_t result) {
  constexpr std::uint32_t kInvalidated = 901;
  return (result == 0 || result == kInvalidated) && call == "cuStreamEndCapture";
}

// A graph is launched again, unchanged. It stands for the launches and calls between two earlier offsets of the
// journal.
struct Repeat {
  static constexpr std::string_view kType = "repeat";
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  std::uint64_t launches = 0;
  // These take the place of theirs.
  std::uint64_t number = 0;  // of the first
  std::uint64_t graph_launch = 0;
  std::uint32_t stream = 0;
  std::optional<std::uint32_t> thread{};
  std::optional<std::uint32_t> stack{};
  std::vector<std::string> ranges{};
  std::optional<bool> unselected{};
  REPRISE_FIELDS(from, to, launches, number, graph_launch, stream, thread, stack, ranges, unselected)
};

// A snapshot that belongs to no launch.
struct State {
  static constexpr std::string_view kType = "state";
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> checkpoint{};  // it is one, taken with the GPU idle after so many launches
  std::optional<bool> unstored{};             // its chunks are not, so a replay can end there and not begin
  REPRISE_FIELDS(offset, checkpoint, unstored)
};

// What memory held at this place in the log: an input, which no logged operation can give, or else an output.
struct Readback {
  static constexpr std::string_view kType = "readback";
  std::uint64_t address = 0;
  std::uint64_t width = 0;
  std::uint64_t height = 1;
  std::uint64_t pitch = 0;
  std::optional<bool> output{};         // it went to the host, and its chunks are not stored
  std::vector<Hash> chunks{};           // of the rows, without what lies between them; none for an input of zeros
  Bytes bytes{};                        // of a tiny output
  std::optional<std::uint32_t> node{};  // an input that waits for this node of the next graph, which is a collective
  std::optional<bool> changed{};  // it came from pinned memory, which held something else when the copy was submitted
  REPRISE_FIELDS(address, width, height, pitch, output, chunks, bytes, node, changed)

  std::uint64_t size() const { return width * height; }
};

// From here to the next checkpoint, the log is not enough to replay.
struct Gap {
  static constexpr std::string_view kType = "gap";
  std::string reason;
  std::optional<std::uint32_t> error{};  // with which the program's GPU work failed
  std::optional<bool> hang{};            // a launch ran past the timeout
  std::optional<bool> pending{};         // it stands for a readback that its stream never got to
  REPRISE_FIELDS(reason, error, hang, pending)

  bool is_failure() const { return error || hang; }
};

// All that a reader needs to start here.
struct Keyframe {
  static constexpr std::string_view kType = "keyframe";
  std::uint64_t next_launch = 0;
  std::vector<Allocation> allocations;
  std::uint64_t state = 0;
  std::vector<Texture> textures{};
  std::vector<Block> blocks{};
  REPRISE_FIELDS(next_launch, allocations, state, textures, blocks)
};

// A change that no launch or copy explains. It came after launch `first_launch` was queued, and before the note's
// `next_launch` was.
struct UnattributedWrite {
  std::uint32_t allocation = 0;
  std::uint64_t offset = 0;  // of the first chunk that changed
  std::uint64_t chunks = 0;
  std::uint64_t first_launch = 0;
  REPRISE_FIELDS(allocation, offset, chunks, first_launch)
};

struct Note {
  static constexpr std::string_view kType = "note";
  std::string text;
  std::string unsupported_call{};
  std::uint64_t next_launch = 0;
  std::optional<bool> ordered{};  // it says that concurrent work was put in order
  std::optional<UnattributedWrite> unattributed{};
  REPRISE_STORED_AS(unattributed, "stray")
  REPRISE_FIELDS(text, unsupported_call, next_launch, ordered, unattributed)
};

struct Count {
  static constexpr std::string_view kType = "count";
  std::uint64_t seen = 0;
  std::optional<std::uint64_t> audited{};  // launches that had a full scan on each side
  std::optional<Watch> watch{};
  REPRISE_FIELDS(seen, audited, watch)
};

// Chunks that seem to hold addresses, which their hashes do not show.
struct Addresses {
  static constexpr std::string_view kType = "addresses";
  std::vector<Hash> chunks;
  REPRISE_FIELDS(chunks)
};

using Record = std::variant<Context, Allocation, Free, Module, Kernel, Launch, Call, State, Keyframe, Note, Count,
                            Texture, Stack, Addresses, Site, Block, BlockFree, TensorName, Readback, Gap, Repeat>;

// What a reader needs wherever in the journal it starts.
inline bool is_definition(const Record& record) {
  return std::holds_alternative<Context>(record) || std::holds_alternative<Module>(record) ||
         std::holds_alternative<Kernel>(record) || std::holds_alternative<Note>(record) ||
         std::holds_alternative<Stack>(record) || std::holds_alternative<Addresses>(record) ||
         std::holds_alternative<Site>(record) || std::holds_alternative<TensorName>(record);
}

// ---- The seal

struct JournalPlace {
  std::uint64_t next_launch = 0;
  std::uint64_t offset = 0;
  REPRISE_FIELDS(next_launch, offset)
};

// Can be rebuilt from the journal.
struct Index {
  std::uint64_t journal_size = 0;
  std::uint64_t seen = 0;
  std::uint64_t recorded = 0;
  std::uint64_t comparable = 0;
  std::uint64_t opaque = 0;  // graphs that cannot be replayed
  std::uint64_t overlapped = 0;
  std::uint64_t audited = 0;
  std::vector<std::uint64_t> definitions;  // their offsets in the journal
  std::vector<JournalPlace> keyframes;
  std::vector<JournalPlace> checkpoints;
  std::vector<AddressRange> footprint;
  std::optional<Watch> watch;
  std::optional<bool> has_parts;
  std::optional<bool> has_collectives;
  std::optional<bool> begins_late;               // at its first keyframe, and not with the process
  std::optional<std::uint32_t> failed_interval;  // the first in which GPU work failed or hung
  REPRISE_FIELDS(journal_size, seen, recorded, comparable, opaque, overlapped, audited, definitions, keyframes,
                 checkpoints, footprint, watch, has_parts, has_collectives, begins_late, failed_interval)
};

struct Seal {
  std::uint64_t states_size = 0;
  std::vector<std::uint64_t> pack_sizes;
  std::uint64_t chunks = 0;
  Hash chunk_index;
  Index index;
  bool launch_table = false;
  std::map<std::string, std::string> libraries;  // "libcublas" -> its file's name and build id
  REPRISE_FIELDS(states_size, pack_sizes, chunks, chunk_index, index, launch_table, libraries)
};

}  // namespace reprise::capture
