/* These suites may have been built on another machine, so they start at the top of a checkout, and
 * find the tools in ../bin from their own folder. Commands go to no shell. */
#include "tests/support/windows.h"

#include "core/system/system.h"
#include "tests/support/platform.h"

wchar_t *wide(const char *string)
{
    int room = (int)strlen(string) + 1;
    wchar_t *result = allocate(room, sizeof *result);
    MultiByteToWideChar(CP_UTF8, 0, string, -1, result, room);
    return result;
}

/* The tests share a process, so each frees those of the one before. */
static tk_buffer guarded_rooms;

void *guarded(size_t size)
{
    size_t page = 4096, room = tk_round_up(size, page);
    char *start = VirtualAlloc(NULL, room + page, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
    ck_assert(start && VirtualProtect(start + room, page, PAGE_NOACCESS, &(DWORD){0}));
    ck_assert(tk_buffer_append(&guarded_rooms, &start, sizeof start, NULL));
    return start + room - size;
}

/* A symbolic link needs a privilege, and a hard one the same volume. */
static bool bring_packs(const char *from, const char *to, bool links)
{
    tk_arena arena = {0};
    const char **packs = tk_folder_list(&arena, from, NULL);
    bool ok = packs && tk_folder_create(to) == 0;
    for (; ok && *packs; packs++) {
        const char *name = text("%s/%s", to, tk_path_name(*packs));
        ok = tk_path_is_folder(*packs) ? bring_packs(*packs, name, links)
             : links                   ? tk_path_link(*packs, name) == 0
                                       : CopyFileW(wide(*packs), wide(name), TRUE);
    }
    tk_arena_free(&arena);
    return ok;
}

/* The suites may run on another machine than built them, so they take a copy. */
const char schema_folder[] = "../schemas";

bool prepare_suite(const char *root)
{
    char self[MAX_PATH];
    GetModuleFileNameA(NULL, self, sizeof self);
    return _putenv(text("PATH=%.*s..\\bin;%s", (int)(tk_path_name(self) - self), self,
                        getenv("PATH"))) == 0 &&
           bring_packs("tests/packs", text("%s/packs", root), false) &&
           bring_packs("schemas", text("%s/schemas", root), false);
}

void prepare_test(void)
{
    for (size_t i = 0; i < guarded_rooms.size / sizeof(void *); i++)
        VirtualFree(((void **)guarded_rooms.data)[i], 0, MEM_RELEASE);
    tk_buffer_free(&guarded_rooms);
    ck_assert(bring_packs("../packs", "packs", true));
}

static HANDLE open_stream(const char *path, DWORD access, DWORD disposition)
{
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    return CreateFileA(path, access, FILE_SHARE_READ, &inherited, disposition, 0, NULL);
}

PROCESS_INFORMATION start_command(const char *command, DWORD flags)
{
    STARTUPINFOW start = {.cb = sizeof start,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdInput = open_stream("NUL", GENERIC_READ, OPEN_EXISTING),
                          .hStdOutput = open_stream(".out", GENERIC_WRITE, CREATE_ALWAYS),
                          .hStdError = open_stream(".err", GENERIC_WRITE, CREATE_ALWAYS)};
    PROCESS_INFORMATION child;
    ck_assert_msg(
        CreateProcessW(NULL, wide(command), NULL, NULL, TRUE, flags, NULL, NULL, &start, &child),
        "%s did not start", command);
    CloseHandle(start.hStdInput);
    CloseHandle(start.hStdOutput);
    CloseHandle(start.hStdError);
    return child;
}

DWORD finish_command(PROCESS_INFORMATION child)
{
    DWORD status;
    WaitForSingleObject(child.hProcess, INFINITE);
    ck_assert(GetExitCodeProcess(child.hProcess, &status));
    CloseHandle(child.hThread);
    CloseHandle(child.hProcess);
    return status;
}

int run_command(const char *command)
{
    return (int)finish_command(start_command(command, 0));
}
