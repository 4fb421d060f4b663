// graphs CASE...: small graphs through ggml's scheduler, as llama.cpp runs its own.
// Each result's hash goes to standard output, to be compared with that of a run without the bridge.
#include <ggml-backend.h>
#include <ggml.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPERTS 6

typedef struct ggml_tensor *tensor;
static struct ggml_context *context;

static void fill(tensor t) {
  int64_t count = ggml_nelements(t);
  if (!count) return;
  float *values = malloc(count * sizeof *values);
  void *bytes = malloc(ggml_nbytes(t));
  for (int64_t i = 0; i < count; i++) values[i] = (float)rand() / (float)RAND_MAX - 0.5f;
  if (t->type == GGML_TYPE_I32)
    for (int64_t i = 0; i < count; i++) ((int32_t *)bytes)[i] = rand() % (EXPERTS - 1);  // The last is never used.
  else
    ggml_quantize_chunk(t->type, values, bytes, 0, ggml_nrows(t), t->ne[0], NULL);
  ggml_backend_tensor_set(t, bytes, 0, ggml_nbytes(t));
  free(values);
  free(bytes);
}

static tensor leaf(enum ggml_type type, int k, int rows, int inner, int outer) {
  return ggml_new_tensor_4d(context, type, k, rows, inner, outer);
}

static tensor floats(int k, int rows, int inner, int outer) { return leaf(GGML_TYPE_F32, k, rows, inner, outer); }

// The leaves get new values, at the same addresses, for each of two runs of one graph.
static void evaluate(tensor y) {
  ggml_backend_t backends[2], ours = ggml_backend_init_by_name("Q8MM", NULL);
  int count = 0;
  if (ours) backends[count++] = ours;
  backends[count++] = ggml_backend_init_by_name("CPU", NULL);
  ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backends[count - 1]);
  struct ggml_cgraph *graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, y);
  ggml_backend_sched_t scheduler = ggml_backend_sched_new(backends, NULL, count, 2048, false, false);
  for (int run = 0; run < 2; run++) {
    for (tensor t = ggml_get_first_tensor(context); t; t = ggml_get_next_tensor(context, t))
      if (t->op == GGML_OP_NONE) fill(t);
    if (ggml_backend_sched_graph_compute(scheduler, graph) != GGML_STATUS_SUCCESS) exit(3);
    unsigned long long hash = 0;
    for (size_t i = 0; i < ggml_nbytes(y); i++) hash = hash * 1000003 + ((unsigned char *)y->data)[i];
    printf("%016llx\n", hash);
  }
  ggml_backend_sched_free(scheduler);
  ggml_backend_buffer_free(buffer);
  while (count) ggml_backend_free(backends[--count]);
}

static void multiply(tensor w, tensor x) { evaluate(ggml_mul_mat(context, ggml_set_name(w, "../w 1"), x)); }

// As in a model, the ids are the first columns of a wider table.
static void mix(enum ggml_type type, int used, int rows_of_x, int tokens) {
  tensor ranks = leaf(GGML_TYPE_I32, EXPERTS, tokens, 1, 1);
  tensor ids = ggml_view_2d(context, ranks, used, tokens, ranks->nb[1], 0);
  evaluate(ggml_mul_mat_id(context, leaf(type, 256, 5, EXPERTS, 1), floats(256, rows_of_x, tokens, 1), ids));
}

static void say_ready(void) {
  puts("ready");
  fflush(stdout);
}

static volatile sig_atomic_t interrupts;
static void count_interrupt(int number) { interrupts++; }

static void run(const char *name) {
#define CASE(text) if (!strcmp(name, text))
  const enum ggml_type q8 = GGML_TYPE_Q8_0;
  CASE("plain") multiply(leaf(q8, 96, 37, 1, 1), floats(96, 5, 1, 1));
  CASE("vector") multiply(leaf(q8, 96, 37, 1, 1), floats(96, 1, 1, 1));
  CASE("broadcast") multiply(leaf(q8, 64, 7, 2, 3), floats(64, 3, 6, 6));
  CASE("permuted")
  multiply(ggml_permute(context, leaf(q8, 64, 2, 9, 1), 0, 2, 1, 3),
           ggml_permute(context, floats(64, 2, 4, 3), 0, 3, 2, 1));
  CASE("strided") {
    tensor w = leaf(q8, 160, 11, 2, 1), x = floats(100, 6, 2, 1);
    multiply(ggml_view_3d(context, w, 64, 9, 2, w->nb[1], w->nb[2], w->nb[0]),
             ggml_view_3d(context, x, 64, 4, 2, x->nb[1], x->nb[2], 12));
  }
  CASE("quantised") multiply(leaf(q8, 64, 5, 1, 1), leaf(q8, 64, 3, 2, 1));
  CASE("empty") multiply(leaf(q8, 64, 5, 1, 1), floats(64, 0, 1, 1));
  CASE("q4_0") multiply(leaf(GGML_TYPE_Q4_0, 64, 5, 1, 1), floats(64, 3, 1, 1));
  CASE("q2_K") multiply(leaf(GGML_TYPE_Q2_K, 256, 5, 1, 1), floats(256, 3, 1, 1));
  CASE("q4_K") multiply(leaf(GGML_TYPE_Q4_K, 256, 5, 1, 1), floats(256, 3, 1, 1));
  CASE("f16") multiply(leaf(GGML_TYPE_F16, 64, 5, 1, 1), floats(64, 3, 1, 1));
  CASE("experts") mix(q8, 2, 2, 7);
  CASE("experts_of_one_row") mix(q8, 3, 1, 5);
  CASE("experts_of_two_rows") mix(q8, 4, 2, 3);
  CASE("experts_of_one_token") mix(q8, 2, 1, 1);
  const char *format = strchr(name, ':');  // As in dense:q4_K or mixed:q4_K.
  for (int type = 0; format && type < GGML_TYPE_COUNT; type++) {
    if (strcmp(format + 1, ggml_type_name(type) ?: "")) continue;
    if (*name == 'd') multiply(leaf(type, 512, 5, 2, 1), floats(512, 3, 2, 1));
    if (*name == 'm') mix(type, 2, 1, 3);
  }
  CASE("wide") multiply(leaf(q8, 256, 300, 1, 1), floats(256, 2, 1, 1));
  CASE("neighbours") {  // Six matmuls in a row that are independent, and two that read the one before.
    tensor x = floats(64, 3, 1, 1), y[6];
    for (int i = 0; i < 6; i++) y[i] = ggml_mul_mat(context, leaf(q8, 64, 64, 1, 1), x);
    for (int i = 0; i < 2; i++) y[5] = ggml_mul_mat(context, leaf(q8, 64, 64, 1, 1), ggml_reshape_2d(context, y[5], 64, 3));
    for (int i = 4; i >= 0; i--) y[i] = ggml_sub(context, y[i], y[i + 1]);
    evaluate(y[0]);
  }
  CASE("endless") {
    say_ready();
    multiply(leaf(q8, 1024, 4096, 1, 1), floats(1024, 4096, 1, 1));
  }
  CASE("fork") {
    fflush(stdout);
    if (fork()) {
      int status;
      wait(&status);
      if (status) exit(4);
    } else {
      ggml_backend_dev_t ours = ggml_backend_dev_by_name("Q8MM");
      tensor y = ggml_mul_mat(context, leaf(q8, 32, 1, 1, 1), floats(32, 1, 1, 1));
      _exit(ours && !ggml_backend_dev_supports_op(ours, y));
    }
  }
  CASE("wait") {
    say_ready();
    while (getchar() != EOF) continue;
  }
  CASE("interrupts") {
    signal(SIGINT, count_interrupt);
    say_ready();
    while (!interrupts) usleep(1000);
    usleep(500000);
    exit(10 + interrupts);
  }
}

int main(int argc, char **argv) {
  ggml_backend_dev_count();
  for (int i = 1; i < argc; i++) {
    context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
    run(argv[i]);
    ggml_free(context);
  }
  return 0;
}
