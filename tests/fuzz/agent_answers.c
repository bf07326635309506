/* A hostile agent answers each kind of request. The first byte chooses the request, and the rest is a script
 * for agent_play(). The client must get a sound reply, and the sandbox must run on or end with a reason. */
#include "../unit/server/rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define BERM(method, rest) HEAD(method " /berm/v1/sandboxes/@" rest)
#define FILESYSTEM "filesystem.Filesystem/"

static const struct {
    const char *head, *body;
    size_t size;
} REQUESTS[] = {
    {BERM("POST", "/commands"), BYTES("{\"argv\":[\"a\"]}")},
    {BERM("GET", "/commands/9"), BYTES("")},
    {BERM("GET", "/entries?path=a"), BYTES("")},
    {STREAMING("process.Process/Start"), BYTES("\0\0\0\0\x17{\"process\":{\"cmd\":\"a\"}}")},
    {STREAMING("process.Process/Connect"), BYTES("\0\0\0\0\x15{\"process\":{\"pid\":9}}")},
    {UNARY("process.Process/List"), BYTES("")},
    {UNARY(FILESYSTEM "Stat"), BYTES("")},
    {UNARY(FILESYSTEM "ListDir"), BYTES("")},
    {STREAMING(FILESYSTEM "WatchDir"), BYTES("\0\0\0\0\0")},
    {UNARY(FILESYSTEM "CreateWatcher"), BYTES("")},
    {UNARY(FILESYSTEM "GetWatcherEvents"), BYTES("{\"watcherId\":\"1\"}")},
    {ENVD("GET /files?path=a"), BYTES("")},
    {ENVD("POST /files?path=a"), BYTES("contents")},
    {ENVD("POST /files") "\nContent-Type: multipart/form-data; boundary=b",
     BYTES("--b\r\nContent-Disposition: form-data; name=\"file\"; "
           "filename=\"a\"\r\n\r\ncontents\r\n--b--\r\n")},
};

static struct reader script;

static void on_frame(struct frame *frame)
{
    if (frame->type != FRAME_OPEN)
        return;
    agent_play(frame->channel, script);
    stream_send_control(&rig.agent, FRAME_DONE, frame->channel, BYTES("\2\0\0\0\1\0\0\0\0"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!rig.http) {
        rig_start();
        require(atexit(rig_stop) == 0);
        rig.on_frame = on_frame;
    }
    rig_provide_sandbox();
    script = (struct reader){.data = data, .size = size};
    size_t choice = get_u8(&script) % COUNT_OF(REQUESTS);
    rig_ask(REQUESTS[choice].head, REQUESTS[choice].body, REQUESTS[choice].size);
    require_sound_reply();

    struct error err;
    autofree_record struct sandbox_record record = {0};
    require(sandbox_record_find(rig.api.registry.store, rig.id, &record, &err) == 1);
    require(rig_sandbox() ? rig_sandbox()->record.state == SANDBOX_RUNNING
                          : string_equal(record.reason.code, "agent_failed"));
    require(http_server_connection_count(rig.http) == 0);
    return 0;
}
