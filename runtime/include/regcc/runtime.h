/* Loads bundles that regcc compiled, and runs them on the RK3588 NPU.
 *
 *     regcc_device_open(NULL, &device, &error);
 *     regcc_model_load(device, "net.rcb", &model, &error);
 *     regcc_instance_create(model, NULL, &instance, &error);
 *     regcc_set_input(instance, "x", REGCC_F16, x, sizeof x, &error);
 *     regcc_run(instance, &error);
 *     regcc_get_output(instance, "y", REGCC_F16, y, sizeof y, &error);
 *
 * Threads may share devices and models; an instance serves one thread at a time. Destroy instances before
 * their model, and models before their device. A failed call sets the handle or pointer that it would have
 * returned to NULL, and destroying NULL does nothing. Any other NULL handle, name, path or pointer is
 * REGCC_BAD_ARGUMENT, or gives 0 or NULL where there is no status. */
#ifndef REGCC_RUNTIME_H
#define REGCC_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#define REGCC_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions may add values to each enum here. Its MAX_ENUM is never used: it keeps room for them. */
typedef enum regcc_status {
    REGCC_OK,
    REGCC_BAD_ARGUMENT, /* an unknown name, or a wrong type, size or shape */
    REGCC_NOT_READY,    /* an input has not been set, or no run has produced the output */
    REGCC_NO_MEMORY,    /* on the host or on the device */
    REGCC_BAD_FILE,     /* the file cannot be read */
    REGCC_BAD_BUNDLE,   /* not a bundle, damaged, or of a later format */
    REGCC_WRONG_TARGET, /* the bundle was compiled for another driver */
    REGCC_NO_DEVICE,
    REGCC_DEVICE_FAILED,
    REGCC_BAD_DATA,      /* a value that the graph cannot take, such as an index out of range */
    REGCC_NO_PERMISSION, /* to open the NPU's node */
    REGCC_WRONG_SOC,     /* there is an NPU, but it is not known to be an RK3588's */
    REGCC_OUT_OF_RANGE,  /* a value left the range of its type, or of its int8 samples */
    REGCC_STATUS_MAX_ENUM = INT32_MAX
} regcc_status;

/* A failed call writes what went wrong and what to do about it, for people: the wording may change. Every
 * `error` argument may be NULL. */
typedef struct regcc_error {
    char message[512];
} regcc_error;

/* An i4 or a bool takes a whole byte. An i4 input beyond -8 to 7 is REGCC_OUT_OF_RANGE, and a bool is true
 * unless it is 0. */
typedef enum regcc_dtype {
    REGCC_F16,
    REGCC_F32,
    REGCC_BF16,
    REGCC_I4,
    REGCC_I8,
    REGCC_I16,
    REGCC_I32,
    REGCC_I64,
    REGCC_BOOL,
    REGCC_U8,
    REGCC_DTYPE_MAX_ENUM = INT32_MAX
} regcc_dtype;

/* Devices. In every options struct, `size` is its sizeof and a zero field takes the default. NULL stands for
 * all the defaults. */

typedef struct regcc_device regcc_device;

typedef enum regcc_driver {
    REGCC_DRIVER_AUTO, /* whichever driver is present; never the simulator */
    REGCC_DRIVER_RKNPU,
    REGCC_DRIVER_ROCKET,
    REGCC_DRIVER_SIMULATOR, /* opened through regcc/simulator.h, a library of its own */
    REGCC_DRIVER_MAX_ENUM = INT32_MAX
} regcc_driver;

typedef struct regcc_device_options {
    size_t size;
    regcc_driver driver;
    int reset; /* not 0: reset the NPU, which fails other programs' jobs. rocket has no reset */
} regcc_device_options;

REGCC_API regcc_status regcc_device_open(const regcc_device_options *options, regcc_device **out_device,
                                         regcc_error *error);
/* The one that was opened: never REGCC_DRIVER_AUTO. */
REGCC_API regcc_driver regcc_device_driver(const regcc_device *device);
REGCC_API void regcc_device_close(regcc_device *device);

/* Models: a checked bundle, with its weights on the device. */

typedef struct regcc_model regcc_model;

/* Once this returns, the file may be replaced, cut or removed. */
REGCC_API regcc_status regcc_model_load(regcc_device *device, const char *path, regcc_model **out_model,
                                        regcc_error *error);
/* The bytes are borrowed until the model is destroyed, and must be aligned to 8. */
REGCC_API regcc_status regcc_model_load_memory(regcc_device *device, const void *bytes, size_t size,
                                               regcc_model **out_model, regcc_error *error);
REGCC_API void regcc_model_destroy(regcc_model *model);

/* The model owns these two, and later versions may append fields to them. */
typedef struct regcc_entry_info {
    const char *name;
    size_t input_count, output_count;
} regcc_entry_info;

typedef struct regcc_tensor_info {
    const char *name;
    regcc_dtype dtype;
    size_t rank;
    const int64_t *dims;
    size_t bytes; /* row-major and dense */
} regcc_tensor_info;

REGCC_API size_t regcc_model_entry_count(const regcc_model *model);
/* Each gives NULL for an index past the end. */
REGCC_API const regcc_entry_info *regcc_model_entry(const regcc_model *model, size_t entry);
REGCC_API const regcc_tensor_info *regcc_model_input(const regcc_model *model, size_t entry, size_t index);
REGCC_API const regcc_tensor_info *regcc_model_output(const regcc_model *model, size_t entry, size_t index);

/* Callers make arrays of this and of regcc_input, so neither will ever grow. */
typedef struct regcc_input_shape {
    const char *name;
    size_t rank;
    const int64_t *dims;
} regcc_input_shape;

/* The first entry point that has all these inputs, with these shapes. It may have other inputs too. */
REGCC_API regcc_status regcc_model_find_entry(const regcc_model *model, const regcc_input_shape *shapes,
                                              size_t count, size_t *out_entry, regcc_error *error);

/* The sizes that the entry points have along one axis of an input, rising and each once, for cutting work
 * into pieces. Writes the first `capacity`, and returns their number: 0 for an unknown input or axis. */
REGCC_API size_t regcc_model_sizes(const regcc_model *model, const char *input, size_t axis,
                                   int64_t *out_sizes, size_t capacity);

/* Instances: the inputs, outputs, scratch and state of one user of a model. */

typedef struct regcc_instance regcc_instance;

typedef enum regcc_core {
    REGCC_CORE_AUTO, /* the one that the fewest of the device's one-core instances have */
    REGCC_CORE_0,
    REGCC_CORE_1,
    REGCC_CORE_2,
    REGCC_CORE_MAX_ENUM = INT32_MAX
} regcc_core;

typedef struct regcc_instance_options {
    size_t size;
    int host_threads; /* for the steps that run on the CPU, the caller's included; more than 4 are not used */
    int warm_up;      /* not 0: run each entry point once on zeros, and forget the results */
    int64_t no_ping_pong; /* not 0: rknpu loads no task's registers while the one before it runs */
    int64_t core;         /* a regcc_core, for a bundle that uses one core. rocket takes only the default */
} regcc_instance_options;

/* Allocates all that any run will need, and selects entry point 0. */
REGCC_API regcc_status regcc_instance_create(const regcc_model *model, const regcc_instance_options *options,
                                             regcc_instance **out_instance, regcc_error *error);
REGCC_API void regcc_instance_destroy(regcc_instance *instance);

/* The calls below act on the selected entry point. Selecting another, or dropping the filler by selecting the
 * same one, forgets inputs, outputs and their mapped pointers, and keeps state. Another also keeps steady
 * inputs. */
REGCC_API regcc_status regcc_select_entry(regcc_instance *instance, size_t entry, regcc_error *error);

typedef struct regcc_input {
    const char *name;
    regcc_dtype dtype;
    size_t rank;
    const int64_t *dims;
    const void *data; /* row-major and dense, and not one of the instance's mapped tensors */
} regcc_input;

/* Takes every input, selects the entry point for them, and sets them. That is one with these very shapes, or
 * else the smallest that holds them; the results are those of the given sizes. Where an input is the
 * position of a state's update, it is the smallest that holds the update. Until the next selection, the calls
 * below take and give tensors in the caller's shapes. A refusal changes nothing.
 *
 * A steady input, which is one that only a decoder's cross-attention reads, may be left out once it has a
 * value. Runs skip the work on such inputs until one changes or the entry point does, unless one is mapped.
 */
REGCC_API regcc_status regcc_set_inputs(regcc_instance *instance, const regcc_input *inputs, size_t count,
                                        regcc_error *error);

REGCC_API size_t regcc_instance_entry(const regcc_instance *instance);
/* An output in the shape that the caller gets, valid until the next selection. NULL past the end. */
REGCC_API const regcc_tensor_info *regcc_instance_output(const regcc_instance *instance, size_t index);

/* `dtype` and `bytes` must be the tensor's own. An input keeps its value over any number of runs. A filled-up
 * tensor can be copied, but not mapped. */
REGCC_API regcc_status regcc_set_input(regcc_instance *instance, const char *name, regcc_dtype dtype,
                                       const void *data, size_t bytes, regcc_error *error);
/* Gives the input's own memory, aligned to 64, to be written before any run. It counts as set. */
REGCC_API regcc_status regcc_map_input(regcc_instance *instance, const char *name, regcc_dtype dtype,
                                       size_t bytes, void **out_data, regcc_error *error);

/* Returns when the outputs are ready. After a failure there are no outputs, and if the run had begun, an
 * instance with state needs regcc_reset_state. After a timeout, the device refuses every run: open it again.
 */
REGCC_API regcc_status regcc_run(regcc_instance *instance, regcc_error *error);

REGCC_API regcc_status regcc_get_output(const regcc_instance *instance, const char *name, regcc_dtype dtype,
                                        void *data, size_t bytes, regcc_error *error);
/* Gives the output's own memory, which holds the result of each successful run until the next begins. */
REGCC_API regcc_status regcc_map_output(const regcc_instance *instance, const char *name, regcc_dtype dtype,
                                        size_t bytes, const void **out_data, regcc_error *error);

/* Zeroes the tensors that persist between runs, as they are in a new instance. */
REGCC_API regcc_status regcc_reset_state(regcc_instance *instance, regcc_error *error);

#ifdef __cplusplus
}
#endif

#endif
