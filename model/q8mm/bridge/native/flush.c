// Preloaded into the pinned llama.cpp when we read what it prints. A thread writes its log, and the lines that
// are still queued at exit would be lost. The names are those of common_log_main and common_log_pause in C++.
void *_Z15common_log_mainv(void);
void _Z16common_log_pauseP10common_log(void *log);

__attribute__((destructor)) static void flush(void) { _Z16common_log_pauseP10common_log(_Z15common_log_mainv()); }
