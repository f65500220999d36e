/* The process itself: its arguments, its terminal, its limits and requests to stop it. */
#include "core/system/windows/native.h"

#include <fcntl.h>
#include <io.h>
#include <shellapi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/* A console that cannot interpret escape sequences does not count as a terminal. */
bool tk_is_terminal(tk_handle file)
{
    DWORD mode;
    return GetConsoleMode(native(file), &mode) &&
           ((file != TK_STDOUT && file != TK_STDERR) || mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

size_t tk_terminal_width(tk_handle file)
{
    CONSOLE_SCREEN_BUFFER_INFO screen;
    return GetConsoleScreenBufferInfo(native(file), &screen)
               ? (size_t)(screen.srWindow.Right - screen.srWindow.Left + 1)
               : 0;
}

/* The console outlives the process, so its code page is restored at exit. */
static UINT older_code_page;

static void restore_console(void)
{
    fflush(NULL);
    SetConsoleOutputCP(older_code_page);
}

static void prepare_streams(void)
{
    DWORD mode;
    for (int stream = TK_STDIN; stream <= TK_STDERR; stream++) {
        _setmode(stream, _O_BINARY);
        if (stream != TK_STDIN && GetConsoleMode(native(stream), &mode))
            SetConsoleMode(native(stream),
                           mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
    older_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8))
        atexit(restore_console);
}

char **tk_process_start(int *count, char **arguments, tk_arena *arena)
{
    prepare_streams();
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), count);
    arguments = wide ? tk_arena_alloc(arena, (size_t)*count + 1, sizeof *arguments, NULL) : NULL;
    for (int i = 0; arguments && i < *count; i++) {
        size_t room = 3 * wcslen(wide[i]) + 1;
        if (!(arguments[i] = tk_arena_alloc(arena, room, 1, NULL)) ||
            !WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, arguments[i], (int)room, NULL, NULL))
            arguments = NULL;
    }
    LocalFree(wide);
    return arguments;
}

void tk_process_raise_limits(void)
{
}

static void (*stop_handler)(int number);

/* Windows calls this on a thread of its own. If the console is closing, the process ends as soon
 * as this returns, so it sleeps to let the main thread clean up. */
static BOOL WINAPI on_stop(DWORD event)
{
    static atomic_flag is_second = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&is_second) && tk_count_temporaries(0) == 0)
        return FALSE;
    stop_handler(SIGINT);
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT)
        Sleep(INFINITE);
    return TRUE;
}

void tk_process_catch_stops(void (*handler)(int number))
{
    if (!stop_handler) {
        stop_handler = handler;
        SetConsoleCtrlHandler(on_stop, TRUE);
    }
}

void tk_process_stop(int number)
{
    (void)number;
    exit((int)CONTROL_C_EXIT);
}

bool tk_process_catch_lost_pages(atomic_bool *is_lost)
{
    (void)is_lost;
    return false;
}

long tk_process_id(void)
{
    return (long)GetCurrentProcessId();
}
