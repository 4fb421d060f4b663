// A ggml backend that forwards matmuls to the server, which makes every decision.
// Ops and types go by name, because their numbers move between releases.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "channel.h"
#include "fit.h"
#include "ggml-backend-impl.h"

#define NAME "Q8MM"
#define ALIGNMENT 64
#define MOST_AT_ONCE 4
#define COPY_TEXT(field, text) snprintf(field, sizeof(field), "%s", text)

static bool is_op(const struct ggml_tensor *node, const char *name) {
  return !strcmp(ggml_op_name(node->op), name);
}

static bool is_matmul(const struct ggml_tensor *node) { return is_op(node, "MUL_MAT") || is_op(node, "MUL_MAT_ID"); }

// The experts that each token uses, or NULL for a plain matmul.
static const struct ggml_tensor *ids_of(const struct ggml_tensor *y) { return is_op(y, "MUL_MAT_ID") ? y->src[2] : NULL; }

static bool is_view(const struct ggml_tensor *node) {
  return is_op(node, "NONE") || is_op(node, "VIEW") || is_op(node, "RESHAPE") || is_op(node, "PERMUTE") ||
         is_op(node, "TRANSPOSE");
}

static bool is_wanted(const struct ggml_tensor *node) {
#ifdef HAS_COMPUTE_FLAG
  return node->flags & GGML_TENSOR_FLAG_COMPUTE;
#else
  return node;
#endif
}

static bool has_whole_rows(const struct ggml_tensor *tensor) {
  return !tensor || tensor->nb[0] == ggml_type_size(tensor->type);
}

// A node with fewer than two sources stands in for those that it lacks.
static struct q8mm_message describe(enum q8mm_kind kind, const struct ggml_tensor *y) {
  const struct ggml_tensor *w = y->src[0] ? y->src[0] : y, *x = y->src[1] ? y->src[1] : y;
  bool whole_rows = has_whole_rows(w) && has_whole_rows(x) && has_whole_rows(y) && has_whole_rows(ids_of(y));
  struct q8mm_message message = {kind, .whole_rows = whole_rows};
  COPY_TEXT(message.op, ggml_op_name(y->op));
  COPY_TEXT(message.w_type, ggml_type_name(w->type));
  COPY_TEXT(message.x_type, ggml_type_name(x->type));
  memcpy(message.name, w->name, strnlen(w->name, sizeof message.name));
  memcpy(message.w, w->ne, sizeof message.w);
  memcpy(message.x, x->ne, sizeof message.x);
  memcpy(message.y, y->ne, sizeof message.y);
  return message;
}

static bool ask(struct q8mm_message message) {
  q8mm_acquire(0);
  q8mm_send(&message);
  bool answer = q8mm_answer();
  q8mm_release();
  return answer;
}

static size_t packed_bytes(const struct ggml_tensor *tensor) {
  return GGML_PAD(ggml_row_size(tensor->type, tensor->ne[0]) * ggml_nrows(tensor), ALIGNMENT);
}

enum direction { PACK, UNPACK };

static void copy_rows(enum direction direction, const struct ggml_tensor *tensor, char *packed) {
  const int64_t *ne = tensor->ne;
  const size_t *nb = tensor->nb;
  size_t bytes = ggml_row_size(tensor->type, ne[0]);
  int64_t rows_at_once = nb[1] == bytes ? ne[1] : 1;
  bytes *= rows_at_once;
  for (int64_t i3 = 0; i3 < ne[3]; i3++)
    for (int64_t i2 = 0; i2 < ne[2]; i2++)
      for (int64_t i1 = 0; i1 < ne[1]; i1 += rows_at_once, packed += bytes) {
        char *rows = (char *)tensor->data + i1 * nb[1] + i2 * nb[2] + i3 * nb[3];
        memcpy(direction == PACK ? packed : rows, direction == PACK ? rows : packed, bytes);
      }
}

// An expert that no token uses keeps its place, but is not copied. The server judges the ids.
static void pack_experts(const struct ggml_tensor *w, const int32_t *ids, int64_t count, char *packed) {
  struct ggml_tensor expert = *w;
  expert.ne[2] = 1;
  for (int64_t e = 0; e < w->ne[2]; e++) {
    int64_t first_use = 0;
    while (first_use < count && ids[first_use] != e) first_use++;
    expert.data = (char *)w->data + e * w->nb[2];
    if (first_use < count) copy_rows(PACK, &expert, packed + e * w->ne[1] * ggml_row_size(w->type, w->ne[0]));
  }
}

// Matmuls of which none reads another's result, so that the server can run them side by side.
struct batch {
  int count;
  size_t bytes;
  struct ggml_tensor *nodes[MOST_AT_ONCE];
  struct q8mm_message messages[MOST_AT_ONCE];
};

static bool overlap(const struct ggml_tensor *a, const struct ggml_tensor *b) {
  return b && (char *)a->data < (char *)b->data + ggml_nbytes(b) && (char *)b->data < (char *)a->data + ggml_nbytes(a);
}

static bool may_join(const struct batch *batch, const struct ggml_tensor *y) {
  for (int i = 0; i < batch->count; i++) {
    const struct ggml_tensor *before = batch->nodes[i];
    if (overlap(before, y->src[0]) || overlap(before, y->src[1]) || overlap(before, ids_of(y))) return false;
  }
  return batch->count < MOST_AT_ONCE;
}

static void join(struct batch *batch, struct ggml_tensor *y) {
  struct q8mm_message message = describe(Q8MM_ALONG, y);
  message.w_offset = batch->bytes;
  message.x_offset = message.w_offset + packed_bytes(y->src[0]);
  message.y_offset = message.x_offset + packed_bytes(y->src[1]);
  message.ids_offset = message.y_offset + packed_bytes(y);
  batch->bytes = message.ids_offset + (ids_of(y) ? packed_bytes(ids_of(y)) : 0);
  batch->nodes[batch->count] = y;
  batch->messages[batch->count++] = message;
}

// The weights are copied every time: a cache of keys or values changes under the same pointer.
static void pack(const struct ggml_tensor *y, const struct q8mm_message *message, char *shared) {
  const struct ggml_tensor *w = y->src[0], *x = y->src[1], *ids = ids_of(y);
  if (ids) {
    copy_rows(PACK, ids, shared + message->ids_offset);
    pack_experts(w, (const int32_t *)(shared + message->ids_offset), ggml_nelements(ids), shared + message->w_offset);
  } else {
    copy_rows(PACK, w, shared + message->w_offset);
  }
  copy_rows(PACK, x, shared + message->x_offset);
}

// Leaves the batch empty.
static bool multiply(struct batch *batch) {
  if (!batch->count) return true;
  for (int i = 0; i < batch->count; i++)
    if (!batch->messages[i].whole_rows) return false;
  batch->messages[batch->count - 1].kind = Q8MM_COMPUTE;
  char *shared = q8mm_acquire(batch->bytes);
  for (int i = 0; i < batch->count; i++) {
    pack(batch->nodes[i], &batch->messages[i], shared);
    q8mm_send(&batch->messages[i]);
  }
  bool done = q8mm_answer();
  for (int i = 0; done && i < batch->count; i++) copy_rows(UNPACK, batch->nodes[i], shared + batch->messages[i].y_offset);
  q8mm_release();
  batch->count = batch->bytes = 0;
  return done;
}

// The backend

static const char *backend_name(ggml_backend_t backend) { return NAME; }

static void backend_free(ggml_backend_t backend) { free(backend); }

static enum ggml_status backend_compute(ggml_backend_t backend, struct ggml_cgraph *graph) {
  struct batch batch = {0};
  for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
    struct ggml_tensor *node = ggml_graph_node(graph, i);
    if (is_view(node) || ggml_is_empty(node) || !is_wanted(node)) continue;
    if (!is_matmul(node) || (!may_join(&batch, node) && !multiply(&batch))) return GGML_STATUS_FAILED;
    join(&batch, node);
  }
  return multiply(&batch) ? GGML_STATUS_SUCCESS : GGML_STATUS_FAILED;
}

// Its device, which works in the CPU's buffers

static const char *device_name(ggml_backend_dev_t device) { return NAME; }

static const char *device_description(ggml_backend_dev_t device) { return "the q8mm matmul core"; }

static void device_memory(ggml_backend_dev_t device, size_t *spare, size_t *total) { *spare = *total = 0; }

static enum ggml_backend_dev_type device_type(ggml_backend_dev_t device) {
  return GGML_BACKEND_DEVICE_TYPE_ACCEL;
}

static void device_properties(ggml_backend_dev_t device, struct ggml_backend_dev_props *properties) {
  properties->name = device_name(device);
  properties->description = device_description(device);
  properties->type = device_type(device);
}

static ggml_backend_t device_open(ggml_backend_dev_t device, const char *parameters) {
  static ggml_guid guid = "q8mm matmul rtl";
  ggml_backend_t backend = malloc(sizeof *backend);
  if (backend)
    *backend = (struct ggml_backend){
        .guid = &guid,
        .iface = {.get_name = backend_name, .free = backend_free, .graph_compute = backend_compute},
        .device = device,
    };
  return backend;
}

static ggml_backend_buffer_type_t device_buffer_type(ggml_backend_dev_t device) {
  return ggml_backend_cpu_buffer_type();
}

static bool device_supports_op(ggml_backend_dev_t device, const struct ggml_tensor *node) {
  return is_matmul(node) ? ask(describe(Q8MM_ASK, node)) : is_view(node);
}

static bool device_supports_buffer(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
  return ggml_backend_buft_is_host(type);
}

static struct ggml_backend_reg registration;

static struct ggml_backend_device the_device = {
    .iface = {.get_name = device_name,
              .get_description = device_description,
              .get_memory = device_memory,
              .get_type = device_type,
              .get_props = device_properties,
              .init_backend = device_open,
              .get_buffer_type = device_buffer_type,
              .supports_op = device_supports_op,
              .supports_buft = device_supports_buffer},
    .reg = &registration,
};

static const char *registration_name(ggml_backend_reg_t reg) { return NAME; }

static size_t registration_count(ggml_backend_reg_t reg) { return 1; }

static ggml_backend_dev_t registration_device(ggml_backend_reg_t reg, size_t index) { return &the_device; }

static struct ggml_backend_reg registration = {
    .api_version = GGML_BACKEND_API_VERSION,
    .iface = {.get_name = registration_name,
              .get_device_count = registration_count,
              .get_device = registration_device},
};

// Wrappers round ggml's CPU device

static struct ggml_backend_device_i cpu_device;
static struct ggml_backend_i cpu_backend;

// The CPU's ops are counted where they run. The scheduler asks about graphs that it never runs, and runs
// others many times without asking again.
static enum ggml_status cpu_compute(ggml_backend_t backend, struct ggml_cgraph *graph) {
  for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
    const struct ggml_tensor *node = ggml_graph_node(graph, i);
    if (!is_wanted(node) || is_view(node)) continue;
    struct q8mm_message message = describe(Q8MM_RAN_ON_CPU, node);
    q8mm_acquire(0);
    q8mm_send(&message);
    q8mm_release();
  }
  return cpu_backend.graph_compute(backend, graph);
}

static ggml_backend_t cpu_open(ggml_backend_dev_t device, const char *parameters) {
  ggml_backend_t backend = cpu_device.init_backend(device, parameters);
  if (backend) backend->iface.graph_compute = cpu_compute;
  return backend;
}

// A model loader offers each weight, in an empty buffer, to the CPU's repacking buffer types. Turning those
// down keeps the weights that we want in ggml's own layout.
static bool cpu_supports_op(ggml_backend_dev_t device, const struct ggml_tensor *node) {
  ggml_backend_buffer_t buffer = is_matmul(node) ? node->src[0]->buffer : NULL;
  bool repacks = buffer && !ggml_backend_buffer_get_size(buffer) && !ggml_backend_buffer_is_host(buffer);
  return cpu_device.supports_op(device, node) && !(repacks && ask(describe(Q8MM_ASK, node)));
}

void q8mm_attach(void) {
  ggml_backend_dev_t cpu = ggml_backend_dev_by_name("CPU");
  ggml_backend_t backend = cpu ? ggml_backend_dev_init(cpu, NULL) : NULL;
  if (!backend || !headers_fit(cpu, backend)) {
    ask((struct q8mm_message){.kind = Q8MM_WRONG_ABI});
    return;
  }
  cpu_backend = backend->iface;
  ggml_backend_free(backend);
  cpu_device = cpu->iface;
  cpu->iface.init_backend = cpu_open;
  cpu->iface.supports_op = cpu_supports_op;

  // BLAS would take every large matmul first, and it rounds in another way.
  ggml_backend_reg_t blas = ggml_backend_reg_by_name("BLAS");
  if (blas) ggml_backend_unload(blas);
  ggml_backend_register(&registration);
}
