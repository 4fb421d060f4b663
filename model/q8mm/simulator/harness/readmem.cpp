// Serves $readmemh from copies inside the simulator, so that it reads what was hashed, from any folder.
// The linker sends Verilator's calls of fopen here.
#include <cstdio>
#include <cstring>
#include <string_view>

#include "verilated.h"

using namespace std::string_view_literals;

static constexpr struct {
    std::string_view name, content;
} kFiles[] = {
#include "readmem_files.h"
    {""sv, ""sv},  // An array cannot be empty.
};

extern "C" FILE* __real_fopen(const char* name, const char* mode);

extern "C" FILE* __wrap_fopen(const char* name, const char* mode) {
    for (const auto& file : kFiles)
        if (file.name == name && mode == "r"sv)
            return fmemopen(const_cast<char*>(file.content.data()), file.content.size(), mode);
    return __real_fopen(name, mode);
}

// Verilator would only warn of a missing file, and go on with zeros.
void vl_warn(const char* file, int line, const char* scope, const char* message) {
    if (std::strstr(message, "file not found")) vl_fatal(file, line, scope, message);
    VL_PRINTF("%%Warning: %s:%d: %s\n", file, line, message);
}
