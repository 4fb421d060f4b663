// What the loader offers to the backend, and the messages that protocol.py reads.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define Q8MM_EXPORT __attribute__((visibility("default")))

enum q8mm_kind {
  Q8MM_ASK = 1,       // Would you take this op? Answered.
  Q8MM_COMPUTE = 2,   // The operands are in the shared memory. Answered once the result is too.
  Q8MM_RAN_ON_CPU = 3,
  Q8MM_WRONG_ABI = 4, // The headers do not describe this process's ggml. The server hangs up.
  Q8MM_ALONG = 5,     // Like Q8MM_COMPUTE, but run and answered with the next of those, which does not read it.
};

struct q8mm_message {
  uint32_t kind;
  uint32_t whole_rows;  // Within a row of each operand, the values lie side by side.
  char op[16], w_type[16], x_type[16];
  int64_t w[4], x[4], y[4];                 // ggml's `ne`, so the length of a row comes first.
  uint64_t x_offset, y_offset, ids_offset, w_offset;  // In the shared memory. Rows are packed.
  char name[64];
};

// Takes the channel, and returns at least `bytes` of the memory that is shared with the server.
Q8MM_EXPORT char *q8mm_acquire(size_t bytes);
Q8MM_EXPORT void q8mm_release(void);
// These end the process if the server has gone.
Q8MM_EXPORT void q8mm_send(const struct q8mm_message *message);
Q8MM_EXPORT bool q8mm_answer(void);

// The backend's entry point.
Q8MM_EXPORT void q8mm_attach(void);
