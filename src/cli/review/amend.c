#include "cli/review/amend.h"

#include <yaml.h>

#include "policy/rights.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A list, or the mapping at the top, with offsets in bytes. */
struct span {
    bool present, flow, empty;
    size_t start, column;
    size_t inside;      /* after the opening bracket */
    size_t content_end; /* after the last thing in it that is no comment */
    size_t end;
};

struct layout {
    const struct buffer *text;
    const char *line_end;
    struct span top, list;
};

/* libyaml counts lines and characters, and not the byte order mark. */
static size_t offset_of(const struct buffer *text, yaml_mark_t mark)
{
    const char *start = buffer_string(text);
    const char *at = after_prefix(start, BYTE_ORDER_MARK) ? start + strlen(BYTE_ORDER_MARK) : start;
    for (size_t line = 0; line < mark.line && *at; line++) {
        at = strchrnul(at, '\n');
        at += *at != 0;
    }
    for (size_t column = 0; column < mark.column && *at; column++)
        for (at++; (*at & 0xc0) == 0x80;)
            at++;
    return (size_t)(at - start);
}

struct scan {
    struct layout *layout;
    size_t depth;
    size_t top_nodes; /* keys and values so far */
    bool after_egress, in_list;
    yaml_mark_t content_end;
};

static void begin_span(const struct scan *scan, struct span *span, const yaml_event_t *event, bool flow)
{
    *span = (struct span){.present = true, .flow = flow, .empty = true, .column = event->start_mark.column};
    span->start = offset_of(scan->layout->text, event->start_mark);
    span->inside = span->content_end = span->end = offset_of(scan->layout->text, event->end_mark);
}

static void begin_node(struct scan *scan, const yaml_event_t *event)
{
    struct layout *layout = scan->layout;
    if (scan->depth == 0)
        begin_span(scan, &layout->top, event, event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE);
    if (scan->in_list)
        layout->list.empty = false;
    if (scan->depth != 1)
        return;
    if (scan->after_egress) {
        scan->in_list = event->type == YAML_SEQUENCE_START_EVENT;
        begin_span(scan, &layout->list, event,
                   scan->in_list && event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE);
    }
    scan->after_egress = scan->top_nodes++ % 2 == 0 && event->type == YAML_SCALAR_EVENT &&
                         string_equal((const char *)event->data.scalar.value, "egress");
}

static void take_event(struct scan *scan, const yaml_event_t *event)
{
    bool opens = event->type == YAML_MAPPING_START_EVENT || event->type == YAML_SEQUENCE_START_EVENT;
    bool closes = event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT;
    if (opens || event->type == YAML_SCALAR_EVENT)
        begin_node(scan, event);
    scan->depth += (size_t)opens - (size_t)closes;

    struct layout *layout = scan->layout;
    struct span *closed = !closes                             ? NULL
                          : scan->depth == 0                  ? &layout->top
                          : scan->depth == 1 && scan->in_list ? &layout->list
                                                              : NULL;
    if (closed) {
        closed->content_end = offset_of(layout->text, scan->content_end);
        closed->end = offset_of(layout->text, event->end_mark);
        scan->in_list = false;
    }
    /* The end of a block has no text, and is placed after any comments that follow. */
    if (!closes || event->end_mark.index > event->start_mark.index)
        scan->content_end = event->end_mark;
}

static bool find_layout(struct layout *layout)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return false;
    yaml_parser_set_input_string(&parser, (const uint8_t *)buffer_string(layout->text), layout->text->length);
    struct scan scan = {.layout = layout};
    bool ended = false;
    for (yaml_event_t event; !ended && yaml_parser_parse(&parser, &event); yaml_event_delete(&event)) {
        take_event(&scan, &event);
        ended = event.type == YAML_DOCUMENT_END_EVENT || event.type == YAML_STREAM_END_EVENT;
    }
    yaml_parser_delete(&parser);
    return ended && layout->top.present;
}

/* JSON's quoting is YAML's too, so whatever a guest put in a name stays text. */
static void append_quoted(struct buffer *text, const json_t *value)
{
    autofree char *json = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    text->failed |= !json;
    buffer_append_string(text, json ? json : "");
}

void append_rule_items(struct buffer *text, const json_t *rules, int indent, const char *line_end)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const char *field, *lead = "- ";
        json_t *value;
        json_object_foreach (json_array_get(rules, i), field, value) {
            buffer_printf(text, "%*s%s%s: ", indent, "", lead, field);
            append_quoted(text, value);
            buffer_append_string(text, line_end);
            lead = "  ";
        }
    }
}

/* Copies the original up to each place that changes. */
struct editor {
    const struct layout *layout;
    struct buffer *output;
    size_t copied;
};

static void copy_to(struct editor *editor, size_t offset)
{
    const struct buffer *text = editor->layout->text;
    if (offset <= editor->copied || offset > text->length)
        return;
    buffer_append(editor->output, text->data + editor->copied, offset - editor->copied);
    editor->copied = offset;
}

/* Goes on to where a line can be added after `offset`. */
static void finish_line(struct editor *editor, size_t offset)
{
    const char *text = buffer_string(editor->layout->text);
    const char *end = strchrnul(text + offset - (offset > 0), '\n');
    copy_to(editor, (size_t)(end - text) + (*end != 0));
    if (!*end)
        buffer_append_string(editor->output, editor->layout->line_end);
}

static void append_items(struct editor *editor, const json_t *rules, size_t indent)
{
    append_rule_items(editor->output, rules, (int)indent, editor->layout->line_end);
}

/* As JSON, so that a file that is JSON stays so. */
static void append_flow_rules(struct editor *editor, const json_t *rules, bool *comma_due)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        buffer_printf(editor->output, "%s%s%*s", *comma_due ? "," : "", editor->layout->line_end,
                      editor->layout->top.flow ? 4 : (int)editor->layout->top.column + 2, "");
        append_quoted(editor->output, json_array_get(rules, i));
        *comma_due = true;
    }
}

static void edit_flow(struct editor *editor, const struct proposal *proposal)
{
    const struct span *list = &editor->layout->list;
    bool comma_due = false;
    copy_to(editor, list->present ? list->inside : editor->layout->top.content_end);
    if (!list->present)
        buffer_append_string(editor->output, ", \"egress\": [");
    append_flow_rules(editor, proposal->first, &comma_due);
    if (list->present && !list->empty) {
        buffer_append_string(editor->output, comma_due ? ", " : "");
        copy_to(editor, list->content_end);
        comma_due = true;
    }
    append_flow_rules(editor, proposal->last, &comma_due);
    if (!list->present)
        buffer_append_string(editor->output, "]");
}

static void edit_block(struct editor *editor, const struct proposal *proposal)
{
    const struct span *top = &editor->layout->top, *list = &editor->layout->list;
    const char *text = buffer_string(editor->layout->text), *line_end = editor->layout->line_end;
    size_t indent = top->column + 2;
    if (!list->present) {
        finish_line(editor, top->content_end);
        buffer_printf(editor->output, "%s%*segress:%s", line_end, (int)top->column, "", line_end);
    } else if (list->empty) {
        /* The `[]` or `~` goes, with the blanks before it. */
        size_t start = list->start;
        while (start > 0 && text[start - 1] == ' ')
            start--;
        copy_to(editor, start);
        editor->copied = list->end;
        finish_line(editor, list->end);
    } else {
        indent = list->column;
        copy_to(editor, list->start - list->column);
    }
    append_items(editor, proposal->first, indent);
    if (list->present && !list->empty && json_array_size(proposal->last) > 0)
        finish_line(editor, list->content_end);
    append_items(editor, proposal->last, indent);
}

/* Whatever the layout was mistaken for, the result is either right or refused. */
static bool adds_only_the_rules(const struct policy *old, const struct policy *new,
                                const struct proposal *proposal)
{
    size_t first_count = json_array_size(proposal->first);
    if (new->egress.count != first_count + old->egress.count + json_array_size(proposal->last) ||
        new->syscalls != old->syscalls || !string_equal(new->syscalls_path, old->syscalls_path))
        return false;
    struct policy rest = *new;
    rest.egress = (struct egress){new->egress.rules + first_count, old->egress.count};
    const struct buffer same_filter = {0};
    autojson json_t *changes =
        rights_compare(&(struct rights){old, &same_filter}, &(struct rights){&rest, &same_filter});
    return changes && json_array_size(changes) == 0;
}

int policy_amend(const struct policy_file *file, const struct proposal *proposal, struct policy_file *amended,
                 struct error *err)
{
    struct layout layout = {.text = &file->text,
                            .line_end = strstr(buffer_string(&file->text), "\r\n") ? "\r\n" : "\n"};
    struct editor editor = {.layout = &layout, .output = &amended->text};
    copy_string(amended->path, sizeof(amended->path), file->path);
    if (strlen(buffer_string(&file->text)) != file->text.length || !find_layout(&layout))
        return refuse(err, -ENOTSUP, "%s cannot be patched, as it is not plain UTF-8", file->path);

    bool flow = layout.top.flow || (layout.list.flow && !layout.list.empty);
    (flow ? edit_flow : edit_block)(&editor, proposal);
    copy_to(&editor, file->text.length);
    if (amended->text.failed)
        return fail(err, -ENOMEM, "compose a patch");
    struct error cause;
    if (policy_parse("the result", amended->text.data, amended->text.length, &amended->policy, &cause) < 0)
        return refuse(err, -ENOTSUP, "%s cannot be patched (%s)", file->path, cause.message);
    if (!adds_only_the_rules(&file->policy, &amended->policy, proposal))
        return refuse(err, -ENOTSUP, "%s is laid out in a way that berm cannot patch", file->path);
    return 0;
}
