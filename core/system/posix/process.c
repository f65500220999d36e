/* The process itself: its arguments, its terminal, its limits and requests to stop it. */
#include "core/system/posix/native.h"

#include "core/bytes.h"

#include <limits.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

bool tk_is_terminal(tk_handle file)
{
    return isatty((int)file);
}

size_t tk_terminal_width(tk_handle file)
{
    struct winsize window;
    return ioctl((int)file, TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
}

char **tk_process_start(int *count, char **arguments, tk_arena *arena)
{
    (void)count, (void)arena;
    return arguments;
}

void tk_process_raise_limits(void)
{
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
#ifdef __APPLE__ /* whose hard limit is often "unlimited", which it refuses as the soft one */
        files.rlim_cur = tk_max(files.rlim_cur, tk_min(files.rlim_max, OPEN_MAX));
#else
        files.rlim_cur = files.rlim_max;
#endif
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void (*stop_handler)(int number);

static void on_stop(int number)
{
    static atomic_flag is_second = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&is_second) && tk_count_temporaries(0) == 0)
        tk_process_stop(number);
    stop_handler(number);
}

/* A signal that is ignored, as under nohup, stays ignored. */
void tk_process_catch_stops(void (*handler)(int number))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    stop_handler = handler;
    for (size_t i = 0; i < TK_COUNT(numbers); i++) {
        struct sigaction old, action = {.sa_handler = on_stop, .sa_flags = SA_RESTART};
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

void tk_process_stop(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static atomic_bool *has_lost_pages;
static uintptr_t page_size;

static void on_lost_page(int number, siginfo_t *info, void *context)
{
    (void)context;
    char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % page_size;
    *has_lost_pages = true;
    if (info->si_code != BUS_ADRERR ||
        mmap(page, page_size, PROT_READ, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0) == MAP_FAILED)
        tk_process_stop(number);
}

bool tk_process_catch_lost_pages(atomic_bool *is_lost)
{
    struct sigaction action = {.sa_sigaction = on_lost_page, .sa_flags = SA_SIGINFO};
    has_lost_pages = is_lost;
    page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    return sigaction(SIGBUS, &action, NULL) == 0;
}

long tk_process_id(void)
{
    return getpid();
}
