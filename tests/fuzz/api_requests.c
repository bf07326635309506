/* Any request from an admin, through the router to its handler. The input is a head for rig_ask(), an empty
 * line and a body. No request may get a 500 or an unsound reply, or make the server break its agent's
 * protocol or its link to the gateway. */
#include "wire/entry.h"

#include "../unit/server/rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The arguments of each operation: s is a string, l a list, and a digit an integer of that size. */
static const char *const ARGUMENTS[] = {
    [AGENT_START] = "s4448ssll",  [AGENT_ATTACH] = "4s48",
    [AGENT_LIST_COMMANDS] = "",   [AGENT_INPUT] = "4s1",
    [AGENT_SIGNAL] = "4s4",       [AGENT_RESIZE] = "4s44",
    [AGENT_STAT] = "ss",          [AGENT_MAKE_DIRECTORY] = "ss481",
    [AGENT_MAKE_SYMLINK] = "sss", [AGENT_MOVE] = "sss",
    [AGENT_REMOVE] = "ss",        [AGENT_LIST_DIRECTORY] = "ss4",
    [AGENT_READ_FILE] = "ss",     [AGENT_WRITE_FILE] = "ss48l",
    [AGENT_WATCH] = "ss4",        [AGENT_CREATE_WATCHER] = "ss4",
    [AGENT_POLL_WATCHER] = "4",   [AGENT_REMOVE_WATCHER] = "4",
};

static void on_request(struct frame *frame)
{
    struct reader *arguments = &frame->payload;
    uint8_t operation = get_u8(arguments);
    require(operation < COUNT_OF(ARGUMENTS) && ARGUMENTS[operation]);
    for (const char *field = ARGUMENTS[operation]; *field; field++) {
        if (*field == 's')
            get_string(arguments);
        else if (*field == 'l')
            get_list(arguments);
        else
            for (char byte = '0'; byte < *field; byte++)
                get_u8(arguments);
    }
    require(!arguments->failed && arguments->size == 0);
    if (operation != AGENT_INPUT && operation != AGENT_WRITE_FILE)
        stream_send_control(&rig.agent, FRAME_DONE, frame->channel, BYTES("\2\0\0\0\1\0\0\0\0"));
}

static void on_frame(struct frame *frame)
{
    if (frame->type == FRAME_OPEN)
        on_request(frame);
    if (frame->type == FRAME_DATA)
        stream_send_credit(&rig.agent, frame->channel, (uint32_t)frame->payload.size + FRAME_OVERHEAD);
    if (frame->type == FRAME_END) {
        autofree_buffer struct buffer result = {0};
        put_u32(&result, 0);
        put_entry(&result, &(struct entry){"/a", 0100644, 0100644, 0, 0, "", "", "", "", {0}});
        stream_send_control(&rig.agent, FRAME_DONE, frame->channel, result.data, result.length);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!rig.http) {
        rig_start();
        require(atexit(rig_stop) == 0);
        rig.on_frame = on_frame;
    }
    const uint8_t *gap = memmem(data, size, "\n\n", 2);
    size_t head_size = gap ? (size_t)(gap - data) : size, skipped = gap ? head_size + 2 : size;
    autofree char *head = strndup((const char *)data, head_size);
    if (*head && head[strlen(head) - 1] == '\n')
        return -1; /* the head would end there, and the rest be a second request */
    rig_provide_sandbox();
    require(rig_ask(head, data + skipped, size - skipped) != 500);
    require_sound_reply();
    require(rig.reply.whole || strstr(head, "HEAD "));
    return 0;
}
