// Preloaded into every process of a run, and idle until one asks ggml for its devices. It then tells the
// server which ggml that is, and loads the backend that the server builds for it. It needs no ggml header.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "channel.h"

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pid_t connected;  // A forked child needs a connection of its own.
static int server = -1, memory = -1;
static char *shared;
static size_t shared_bytes;
static char backend_path[PATH_MAX];

static _Noreturn void fail(const char *what, const char *why) {
  static bool failing;
  if (__atomic_exchange_n(&failing, true, __ATOMIC_SEQ_CST))
    for (;;) pause();
  dprintf(STDERR_FILENO, "\nq8mm: ending %s: %s: %s\n", program_invocation_short_name, what, why);
  if (!ftrylockfile(stdout)) fflush(stdout);
  _exit(EXIT_FAILURE);
}

static _Noreturn void lost(void) { fail("the bridge has closed", "q8mm run has ended or failed"); }

// A program that waits for input would otherwise outlive the server.
static void *watch(void *unused) {
  (void)unused;
  struct pollfd hangup = {.fd = server};
  while (poll(&hangup, 1, -1) < 0) continue;
  lost();
}

static void start_watching(void) {
  sigset_t all, before;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(&thread, NULL, watch, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (error) fail("cannot start a thread", strerror(error));
  pthread_detach(thread);
}

static void receive(void *data, size_t size) {
  if (TEMP_FAILURE_RETRY(recv(server, data, size, 0)) <= 0) lost();
}

// The first packet holds the run's secret, ggml's version and its library's path, and carries the shared memory.
static void greet(const char *secret) {
  const char *(*version)(void) = dlsym(RTLD_DEFAULT, "ggml_version");
  char path[PATH_MAX], text[256 + PATH_MAX];
  Dl_info library;
  bool found = dladdr(dlsym(RTLD_DEFAULT, "ggml_init"), &library) && realpath(library.dli_fname, path);
  snprintf(text, sizeof text, "%s %s %s", secret, version ? version() : "unknown", found ? path : "");
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {0};
  struct msghdr packet = {
      .msg_iov = &(struct iovec){text, strlen(text)},
      .msg_iovlen = 1,
      .msg_control = control,
      .msg_controllen = sizeof control,
  };
  struct cmsghdr *rights = CMSG_FIRSTHDR(&packet);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof memory);
  memcpy(CMSG_DATA(rights), &memory, sizeof memory);
  if (TEMP_FAILURE_RETRY(sendmsg(server, &packet, MSG_NOSIGNAL)) < 0) lost();
  receive(backend_path, sizeof backend_path - 1);
}

static void open_channel(void) {
  const char *path = getenv("Q8MM_BRIDGE"), *secret = getenv("Q8MM_BRIDGE_SECRET");
  if (!path || !secret) fail("cannot find the bridge", "Q8MM_BRIDGE or Q8MM_BRIDGE_SECRET was removed");
  if (connected) {
    close(server);
    close(memory);
    if (shared) munmap(shared, shared_bytes);
    shared = NULL;
    shared_bytes = 0;
  }
  memory = memfd_create("q8mm", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (memory < 0 || fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK)) fail("cannot share memory", strerror(errno));
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  server = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (server < 0 || TEMP_FAILURE_RETRY(connect(server, (struct sockaddr *)&address, sizeof address)))
    fail("cannot reach the bridge", strerror(errno));
  greet(secret);
  start_watching();
  connected = getpid();
}

char *q8mm_acquire(size_t bytes) {
  pthread_mutex_lock(&lock);
  if (connected != getpid()) open_channel();
  if (bytes > shared_bytes) {
    if (shared) munmap(shared, shared_bytes);
    shared_bytes = 2 * bytes;  // Pages that are never touched cost nothing.
    if (ftruncate(memory, (off_t)shared_bytes) ||
        (shared = mmap(NULL, shared_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0)) == MAP_FAILED)
      fail("cannot share memory", strerror(errno));
  }
  return shared;
}

void q8mm_release(void) { pthread_mutex_unlock(&lock); }

void q8mm_send(const struct q8mm_message *message) {
  if (TEMP_FAILURE_RETRY(send(server, message, sizeof *message, MSG_NOSIGNAL)) < 0) lost();
}

bool q8mm_answer(void) {
  char answer;
  receive(&answer, 1);
  return answer;
}

// A language binding opens ggml privately. The backend must see its symbols too.
static void *find_next(const char *name, const void *caller) {
  Dl_info info;
  void *library = dladdr(caller, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  void *callers = library ? dlsym(library, name) : NULL, *found = dlsym(RTLD_NEXT, name);
  if (!found && library && dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL))
    found = dlsym(RTLD_NEXT, name);
  if (!found) fail("cannot find ggml's function", name);
  if (callers && callers != found && callers != dlsym(RTLD_DEFAULT, name))
    fail("two copies of ggml are loaded", "give each a process of its own");
  if (library) dlclose(library);
  return found;
}

static void load_backend(void) {
  q8mm_acquire(0);
  q8mm_release();
  void *library = dlopen(backend_path, RTLD_NOW);
  void (*attach)(void) = library ? dlsym(library, "q8mm_attach") : NULL;
  if (!attach) fail("cannot load the backend", dlerror());
  attach();
}

// Every program comes through here before it chooses a device, whether or not it heeds GGML_BACKEND_PATH.
Q8MM_EXPORT size_t ggml_backend_dev_count(void) {
  static pthread_mutex_t loading = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  static bool loaded;
  pthread_mutex_lock(&loading);
  size_t (*count)(void) = find_next(__func__, __builtin_return_address(0));
  // llama.cpp loads ggml's own backends only if it finds none, so ours must not be the first.
  if (!loaded && count()) {
    loaded = true;
    load_backend();
  }
  pthread_mutex_unlock(&loading);
  return count();
}
