#include "tests/support/platform.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it */

void *guarded(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = tk_round_up(size, page);
    char *start = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    ck_assert(start != MAP_FAILED && mprotect(start + room, page, PROT_NONE) == 0);
    return start + room - size;
}

/* TERNKIT_BIN names another build's tools, such as scripts that start them under Wine. */
bool prepare_suite(const char *root)
{
    (void)root;
    const char *tools = getenv("TERNKIT_BIN");
    return setenv("PATH", text("%s:%s", tools ? tools : TOOLS_DIR, getenv("PATH")), 1) == 0;
}

const char schema_folder[] = SOURCE_DIR "/schemas";

void prepare_test(void)
{
    ck_assert(symlink(SOURCE_DIR "/tests/packs", "packs") == 0);
}

/* Not fork(), which is slow under ASan. */
int run_command(const char *command)
{
    const char *words[] = {"bash", "-c", command, NULL};
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, 1, ".out", O_WRONLY | O_CREAT | O_TRUNC, 0666);
    posix_spawn_file_actions_addopen(&files, 2, ".err", O_WRONLY | O_CREAT | O_TRUNC, 0666);
    pid_t child;
    int status = 0, error = posix_spawnp(&child, "bash", &files, NULL, (char **)words, environ);
    posix_spawn_file_actions_destroy(&files);
    ck_assert(!error && waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
