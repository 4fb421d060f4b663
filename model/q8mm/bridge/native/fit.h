// Whether the headers describe the ggml of this process. One version number covers many commits, so ggml's
// own functions show where each field and each function pointer lies that the backend uses.
#pragma once

#include <string.h>

#include "ggml-backend-impl.h"

#define PROBE_WORDS 128

static bool reached;
static size_t hit(void) { return reached = true; }
static size_t miss(void) { return 0; }

// Whether `function` calls this slot of a structure, in which every other word leads to `miss`.
#define CALLS(function, type, slot, ...)                          \
  ({                                                              \
    union {                                                       \
      size_t (*words[PROBE_WORDS])(void);                         \
      struct type object;                                         \
    } probe;                                                      \
    for (int i = 0; i < PROBE_WORDS; i++) probe.words[i] = miss;  \
    probe.object.iface.slot = (void *)hit;                        \
    reached = false;                                              \
    function(&probe.object __VA_OPT__(, ) __VA_ARGS__);           \
    reached;                                                      \
  })

// The fields that follow each table of functions tell that the tables have the right lengths.
static bool structures_fit(ggml_backend_dev_t cpu, ggml_backend_t backend) {
  ggml_backend_reg_t reg = ggml_backend_dev_backend_reg(cpu);
  return reg->api_version == GGML_BACKEND_API_VERSION && cpu->reg == reg && backend->device == cpu;
}

static bool tensors_fit(struct ggml_tensor *w, struct ggml_tensor *x, struct ggml_tensor *y) {
  struct ggml_tensor empty = {.data = &empty};
#ifdef HAS_COMPUTE_FLAG
  if (!(y->flags & GGML_TENSOR_FLAG_COMPUTE)) return false;
#endif
  return y->src[0] == w && y->src[1] == x && ggml_get_name(y) == y->name && ggml_get_data(&empty) == &empty &&
         w->ne[0] == 2 && w->ne[1] == 3 && w->nb[0] == 2 && w->nb[1] == 4 && w->type == GGML_TYPE_F16 &&
         !strcmp(ggml_op_name(y->op), "MUL_MAT");
}

static bool slots_fit(struct ggml_tensor *y, struct ggml_cgraph *graph) {
  size_t size;
  struct ggml_backend_dev_props properties[PROBE_WORDS];  // ggml clears its own idea of one.
  return CALLS(ggml_backend_name, ggml_backend, get_name) && CALLS(ggml_backend_free, ggml_backend, free) &&
         CALLS(ggml_backend_graph_compute_async, ggml_backend, graph_compute, graph) &&
         CALLS(ggml_backend_dev_name, ggml_backend_device, get_name) &&
         CALLS(ggml_backend_dev_description, ggml_backend_device, get_description) &&
         CALLS(ggml_backend_dev_memory, ggml_backend_device, get_memory, &size, &size) &&
         CALLS(ggml_backend_dev_type, ggml_backend_device, get_type) &&
         CALLS(ggml_backend_dev_get_props, ggml_backend_device, get_props, properties) &&
         CALLS(ggml_backend_dev_init, ggml_backend_device, init_backend, NULL) &&
         CALLS(ggml_backend_dev_buffer_type, ggml_backend_device, get_buffer_type) &&
         CALLS(ggml_backend_dev_supports_op, ggml_backend_device, supports_op, y) &&
         CALLS(ggml_backend_dev_supports_buft, ggml_backend_device, supports_buft, ggml_backend_cpu_buffer_type()) &&
         CALLS(ggml_backend_reg_name, ggml_backend_reg, get_name) &&
         CALLS(ggml_backend_reg_dev_count, ggml_backend_reg, get_device_count) &&
         CALLS(ggml_backend_reg_dev_get, ggml_backend_reg, get_device, 0);
}

static bool headers_fit(ggml_backend_dev_t cpu, ggml_backend_t backend) {
  if (!structures_fit(cpu, backend)) return false;
  struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
  struct ggml_tensor *w = ggml_new_tensor_2d(context, GGML_TYPE_F16, 2, 3);
  struct ggml_tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, 2, 5);
  struct ggml_tensor *y = ggml_mul_mat(context, w, x);
  struct ggml_cgraph *graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, y);
  bool fits = tensors_fit(w, x, y) && slots_fit(y, graph);
  ggml_free(context);
  return fits;
}
