// Included ahead of all Verilated code, whose messages then come to us and not to stdout.
#pragma once

int q8mm_printf(const char* format, ...) __attribute__((format(printf, 1, 2)));
