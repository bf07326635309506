#include "cli/terminal.h"

#include <stdatomic.h>
#include <sys/ioctl.h>
#include <termios.h>

static struct termios original;
static atomic_bool raw;

json_t *terminal_size(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct winsize size;
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0)
            return json_pack("{si si}", "cols", size.ws_col, "rows", size.ws_row);
    }
    return json_pack("{si si}", "cols", 80, "rows", 24);
}

bool terminal_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

void terminal_make_raw(void)
{
    if (raw || terminal_in_background() || tcgetattr(STDIN_FILENO, &original) < 0)
        return;
    struct termios settings = original;
    cfmakeraw(&settings);
    raw = true;
    (void)tcsetattr(STDIN_FILENO, TCSANOW, &settings);
}

void terminal_restore(void)
{
    if (atomic_exchange(&raw, false) && !terminal_in_background())
        (void)tcsetattr(STDIN_FILENO, TCSANOW, &original);
}
