/* Runs a command with its output dropped, and prints its seconds and its peak memory in KiB.
 * A child starts with its parent's peak, which is why the parent is this small. */
#include "core/system/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    double start = tk_seconds();
    pid_t child = argc > 1 ? fork() : -1;
    if (child == 0) {
        if (freopen("/dev/null", "w", stdout))
            execvp(argv[1], argv + 1);
        perror(argv[1]);
        _exit(127);
    }
    int status;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) != child)
        return EXIT_FAILURE;
    printf("%f %ld\n", tk_seconds() - start, usage.ru_maxrss);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
