// Offers a Q8_0 and a Q4_K weight to a buffer type that is not plain host memory, as a model loader does.
// The pinned ggml is scalar and repacks nothing, so this type stands in for those of a vector build.
#include <stdio.h>

#include "ggml-backend-impl.h"

int main(void) {
  struct ggml_backend_buffer_type repacking = {0};
  struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
  ggml_backend_dev_t cpu = ggml_backend_dev_by_name("CPU");
  const enum ggml_type types[] = {GGML_TYPE_Q8_0, GGML_TYPE_Q4_K};
  for (int i = 0; i < 2; i++) {
    struct ggml_tensor *w = ggml_new_tensor_2d(context, types[i], 256, 8);
    struct ggml_tensor *y = ggml_mul_mat(context, w, ggml_new_tensor_2d(context, GGML_TYPE_F32, 256, 512));
    w->buffer = ggml_backend_buft_alloc_buffer(&repacking, 0);
    puts(ggml_backend_dev_supports_op(cpu, y) ? "repacked" : "kept");
  }
  return 0;
}
