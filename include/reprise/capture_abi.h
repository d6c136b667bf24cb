/* The functions of libreprise.so. They are C, so a program may come from any compiler. capture.hpp wraps them for C++.
 *
 * A struct only ever gains members at its end, and starts with its size as its maker knew it. So a program works with
 * every later library.
 *
 * A function that fails gives null or -1, and reprise_error() then says why. Use each object from one thread at a time.
 */
#ifndef REPRISE_CAPTURE_ABI_H
#define REPRISE_CAPTURE_ABI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

const char* reprise_version(void);
/* Of this thread's last failure. */
const char* reprise_error(void);

typedef struct RepriseCapture RepriseCapture;
RepriseCapture* reprise_open(const char* path);
void reprise_close(RepriseCapture* capture);
int reprise_is_complete(const RepriseCapture* capture);

/* ---- Launches */

typedef struct RepriseLaunch {
  size_t struct_size;
  uint32_t process;
  uint64_t number;
  const char* symbol;
  const char* kernel; /* demangled */
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared; /* dynamic, in bytes */
  uint32_t stream;
  int has_result; /* it has both its snapshots */
  /* Where in the program it comes from. Each text is null, and the line 0, if that is not known. */
  const char* file;
  uint32_t line;
  const char* function;
  const char* operation;
  const char* module; /* of PyTorch; the outermost has the empty path */
} RepriseLaunch;

/* `launches` is as on the command line, such as "17 2:5-9 failed", and `kernel` a regular expression. Null or empty
 * selects all. The launch lasts until `visit` returns, which it does with 0 to go on. */
int reprise_each_launch(const RepriseCapture* capture, const char* launches, const char* kernel,
                        int (*visit)(void* user, const RepriseLaunch* launch), void* user);

/* ---- One launch's arguments and memory */

/* What a pointer in an argument leads to. It runs up to the next pointer, or the end of its tensor's block or else of
 * its allocation. */
typedef struct RepriseBuffer {
  size_t struct_size;
  uint32_t argument;
  uint32_t member; /* where the pointer lies in the argument, in bytes */
  uint64_t address;
  uint64_t size;
  const char* dtype;     /* "f32", "bf16", "i64" and so on, or "bytes" */
  const char* certainty; /* of that, as in `reprise show --json` */
  int is_written;        /* -1 if that is not known */
  /* Of the tensor that starts at the address. `shape` and `strides` are null if there is none, or it is not known. */
  const char* name;
  size_t axes;
  const uint64_t* shape;
  const uint64_t* strides; /* in elements */
} RepriseBuffer;

/* It must be closed before its capture. What it gives lasts as long as it does. */
typedef struct RepriseScene RepriseScene;
RepriseScene* reprise_open_scene(const RepriseCapture* capture, uint32_t process, uint64_t number);
void reprise_close_scene(RepriseScene* scene);
/* These four give null past the last one. */
const char* reprise_range(const RepriseScene* scene, size_t index);         /* of NVTX, outermost first */
const char* reprise_argument_type(const RepriseScene* scene, size_t index); /* as C++ spells it, or empty */
const void* reprise_argument(const RepriseScene* scene, size_t index, size_t* size);
const RepriseBuffer* reprise_buffer(const RepriseScene* scene, size_t index);
/* Fails unless the capture has all those bytes. */
int reprise_read(const RepriseScene* scene, uint64_t address, size_t size, int after_launch, void* into);

/* ---- Replay and diff */

/* The members stand for the options of the commands. Zeros and nulls give their defaults. */
typedef struct RepriseOptions {
  size_t struct_size;   /* must be set to sizeof(RepriseOptions) */
  const char* launches; /* replay only */
  const char* kernel;
  const char* rules;
  double rtol;
  double atol;
  uint64_t ulp;
  int allow_skipped;
  const char* const* files; /* --with for a replay, --noise for a diff */
  size_t file_count;
  uint32_t device;
  uint32_t repeat;
  uint64_t timeout_ms;
  const char* command; /* the `reprise` that runs a replay's workers; by default, the one installed with the library */
} RepriseOptions;

typedef struct RepriseFinding {
  size_t struct_size;
  uint32_t process;
  uint64_t number;
  const char* kernel;
  const char* verdict; /* as the command spells it */
  const char* details; /* why, and what differs; it may have several lines */
} RepriseFinding;

typedef struct RepriseReport RepriseReport;
/* This runs the capture's code, in other processes. */
RepriseReport* reprise_replay(const RepriseCapture* capture, const RepriseOptions* options);
RepriseReport* reprise_diff(const RepriseCapture* first, const RepriseCapture* second, const RepriseOptions* options);
void reprise_close_report(RepriseReport* report);
/* The command's exit status: 0 holds, 1 a finding, 2 a damaged capture, 3 inconclusive. */
int reprise_status(const RepriseReport* report);
const char* reprise_summary(const RepriseReport* report);
/* Null past the last one. */
const RepriseFinding* reprise_finding(const RepriseReport* report, size_t index);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
