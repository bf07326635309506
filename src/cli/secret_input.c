#include "cli/secret_input.h"

#include <signal.h>
#include <termios.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/print.h"
#include "wire/gateway_protocol.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    INPUT_SIZE_MAX = SECRET_SIZE_MAX + sizeof(BYTE_ORDER_MARK "\r\n"),
    TERMINAL_LINE_SIZE = 4096, /* the kernel drops what a line has beyond this */
};

static const int ENDING_SIGNALS[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};

static struct termios echoing, silent;

void secret_trim(struct buffer *value)
{
    if (after_prefix(buffer_string(value), BYTE_ORDER_MARK))
        buffer_consume(value, strlen(BYTE_ORDER_MARK));
    size_t length = value->length;
    if (length > 0 && value->data[length - 1] == '\n')
        buffer_truncate(value, length - (length > 1 && value->data[length - 2] == '\r' ? 2 : 1));
}

/* Unread input goes too, so that the rest of a pasted secret does not reach the shell. */
static void restore_echo(void)
{
    (void)tcsetattr(STDIN_FILENO, TCSAFLUSH, &echoing);
}

static void on_ending_signal(int number)
{
    restore_echo();
    (void)raise(number);
}

/* The shell had the terminal meanwhile. */
static void on_continue(int number)
{
    int saved = errno;
    (void)tcsetattr(STDIN_FILENO, TCSANOW, &silent);
    errno = saved;
}

static int read_from_terminal(const char *name, struct buffer *value)
{
    silent = echoing;
    silent.c_lflag = (silent.c_lflag & ~(tcflag_t)ECHO) | ECHONL | ICANON;
    for (size_t i = 0; i < COUNT_OF(ENDING_SIGNALS); i++)
        (void)sigaction(ENDING_SIGNALS[i],
                        &(struct sigaction){.sa_handler = on_ending_signal, .sa_flags = SA_RESETHAND}, NULL);
    (void)sigaction(SIGCONT, &(struct sigaction){.sa_handler = on_continue}, NULL);
    uint8_t *line = buffer_reserve(value, TERMINAL_LINE_SIZE);
    if (!line || tcsetattr(STDIN_FILENO, TCSANOW, &silent) < 0)
        return negative_errno();

    char prompt[NAME_SIZE + 32];
    format_string(prompt, sizeof(prompt), "Value of %s (not shown): ", name);
    int r = write_patiently(STDERR_FILENO, prompt, strlen(prompt));
    ssize_t count = r < 0 ? 0 : TEMP_FAILURE_RETRY(read(STDIN_FILENO, line, TERMINAL_LINE_SIZE));
    if (count < 0)
        r = negative_errno();
    else
        buffer_commit(value, (size_t)count);
    (void)signal(SIGCONT, SIG_DFL);
    restore_echo();
    return count == TERMINAL_LINE_SIZE ? -EMSGSIZE : r;
}

int secret_read(const char *name, struct buffer *value, struct error *err)
{
    int r = tcgetattr(STDIN_FILENO, &echoing) == 0 ? read_from_terminal(name, value)
                                                   : read_all(STDIN_FILENO, INPUT_SIZE_MAX, value);
    secret_trim(value);
    if (r == -EMSGSIZE)
        return refuse(err, r, "the value is too long for a terminal; use: berm secret set %s < FILE", name);
    if (r == -EFBIG || value->length > SECRET_SIZE_MAX)
        return refuse(err, -EFBIG, "a secret holds at most %d bytes", SECRET_SIZE_MAX);
    if (r < 0)
        return fail(err, r, "read the value from standard input");
    if (value->length == 0)
        return refuse(err, -EINVAL, "standard input was empty, so the secret \"%s\" was not set", name);
    return 0;
}
