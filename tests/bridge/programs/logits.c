// logits MODEL PROMPT TOKENS: greedy generation by libllama, with every step's logits on standard output.
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  llama_backend_init();
  struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
  if (!model) return 1;
  struct llama_context_params options = llama_context_default_params();
  options.n_ctx = 256;
  options.n_threads = options.n_threads_batch = 1;
  struct llama_context *context = llama_init_from_model(model, options);
  const struct llama_vocab *vocabulary = llama_model_get_vocab(model);
  int words = llama_vocab_n_tokens(vocabulary);
  llama_token tokens[64];
  int count = llama_tokenize(vocabulary, argv[2], strlen(argv[2]), tokens, 64, false, false);
  for (int step = 0; step <= atoi(argv[3]); step++, count = 1) {
    if (llama_decode(context, llama_batch_get_one(tokens, count))) return 1;
    const float *logits = llama_get_logits_ith(context, -1);
    fwrite(logits, sizeof *logits, words, stdout);
    tokens[0] = 0;
    for (int word = 0; word < words; word++)
      if (logits[word] > logits[tokens[0]]) tokens[0] = word;
  }
  return 0;
}
