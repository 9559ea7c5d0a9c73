#include "nnfw/config.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/switch.h"

namespace nnc::rt {
namespace {

constexpr uint64_t kLargestFile = 1 << 20;

char* trimmed(char* text) {
  for (char* end = text + strlen(text); end != text && isspace(uint8_t(end[-1]));) *--end = 0;
  return text + strspn(text, " \t");
}

bool package_may_set(const char* key) {
  return !strcmp(key, "NUM_THREADS") || !strcmp(key, "BACKENDS") || !strcmp(key, "USE_SCHEDULER") ||
         !strncmp(key, "OP_BACKEND_", strlen("OP_BACKEND_"));
}

}  // namespace

bool Config::set(const char* key, const char* value, Error& error) {
  if (CpuSettings::has(key)) return CpuSettings::set(key, value, error);
  if (strcmp(key, "FORBID_CODE") == 0) {
    bool forbids = false;
    if (!read_switch(key, value, forbids, error)) return false;
    if (code != Code::kForbiddenByEnvironment) return code = forbids ? Code::kForbidden : Code::kAllowed, true;
    return forbids || error.invalid("code stays forbidden, because $NNC_FORBID_CODE is 1");
  }
  return BackendSettings::has(key) ? backends.set(key, value, error) : error.invalid("there is no setting '%s'", key);
}

bool Config::read_environment(Error& error) {
  const char* const forbids = getenv("NNC_FORBID_CODE");
  if (forbids && *forbids && !set("FORBID_CODE", forbids, error)) return error.within("$NNC_FORBID_CODE");
  if (code == Code::kForbidden) code = Code::kForbiddenByEnvironment;
  return CpuSettings::read_environment(error) && backends.read_environment(error);
}

// Lines of KEY=VALUE, and comments from # on.
void Config::read_package(Package& package) {
  if (!*package.settings_file()) return;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "metadata/%s", package.settings_file());
  Heap heap;
  Error error;
  File file;
  char* text =
      package.read(path, file, error, kLargestFile) ? heap.array<char>(file.bytes.size + 1, error).data : nullptr;
  if (!text) return log_failure("ignoring the package's settings: %s", error.message());
  copy_bytes(text, file.bytes.data, file.bytes.size);
  if (strlen(text) != file.bytes.size) return log_failure("ignoring %s: save it as UTF-8", path);
  if (!strncmp(text, "\xef\xbb\xbf", 3)) text += 3;  // A byte order mark.
  while (char* const line = strsep(&text, "\r\n")) {
    line[strcspn(line, "#")] = 0;
    char* value = line;
    const char* const key = trimmed(strsep(&value, "="));
    if (!value || !*(value = trimmed(value))) continue;
    if (!package_may_set(key)) {
      log_note("ignoring %s in %s: a package may choose only threads and backends", key, path);
    } else if (!set(key, value, error)) {
      log_failure("ignoring %s in %s: %s", key, path, error.message()), error.clear();
    }
  }
}

bool Config::complete(const Config& packaged, Error& error) {
  if (!threads) threads = larger(packaged.threads, 1);
  backends.complete(packaged.backends);
  return backends.move_profile_to(workspace, error);
}

}  // namespace nnc::rt
