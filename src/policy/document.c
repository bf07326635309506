/* libyaml's own loader has no limit on depth and takes quadratic time over deep nesting, so the tree is
 * built from its events. */
#include "policy/document.h"

#include <ctype.h>
#include <strings.h>
#include <yaml.h>

#include "base/text.h"
#include "policy/policy.h"

enum {
    DEPTH_MAX = 16,
    HINTED_LINE_SIZE = 256,
};

struct loader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *file_name;
    const char *text;
    size_t size;
    struct error *err;
};

static void loader_free(struct loader *loader)
{
    yaml_event_delete(&loader->event);
    yaml_parser_delete(&loader->parser);
}

void document_free(struct node **root)
{
    while (*root) {
        struct node *node = *root;
        *root = node->next;
        document_free(&node->first);
        free(node->text);
        free(node);
    }
}

static int refuse_line(const struct loader *loader, size_t line, const char *mistake)
{
    return refuse(loader->err, -EINVAL, "%s:%zu: %s", loader->file_name, line, mistake);
}

static int refuse_event(const struct loader *loader, const char *mistake)
{
    return refuse_line(loader, loader->event.start_mark.line + 1, mistake);
}

/* Characters that word processors and web pages put in, and that YAML takes for letters. */
static const char *find_lookalike(const char *text)
{
    static const char space[] = "a non-breaking space; replace it with an ordinary space";
    static const char quote[] = "curly quotes; replace them with straight quotes, or remove them";
    static const char dash[] = "a typographic dash; replace it with -";
    static const char invisible[] = "an invisible zero-width character; type the line again";
    static const char *const lookalikes[][2] = {
        {"\u00a0", space}, {"\u202f", space}, {"\u2018", quote},     {"\u2019", quote},
        {"\u201c", quote}, {"\u201d", quote}, {"\u201e", quote},     {"\u2013", dash},
        {"\u2014", dash},  {"\u2212", dash},  {"\u200b", invisible}, {"\ufeff", invisible},
    };
    for (size_t i = 0; i < COUNT_OF(lookalikes); i++)
        if (strstr(text, lookalikes[i][0]))
            return lookalikes[i][1];
    return NULL;
}

static const char *find_slip(const char *line)
{
    size_t indent = strspn(line, " \t");
    if (memchr(line, '\t', indent))
        return "a tab in the indentation; indent with spaces";

    const char *name = line + indent;
    if (after_prefix(name, "```"))
        return "a Markdown code fence; remove the ``` lines";
    const char *rest = name;
    while (isalpha((unsigned char)*rest) || *rest == '_')
        rest++;
    const char *lookalike = find_lookalike(line);
    if (lookalike || rest == name)
        return lookalike;
    if (rest[0] == ':' && rest[1] && !isspace((unsigned char)rest[1]))
        return "no space after the colon; write `name: value`";
    if (rest[strspn(rest, " ")] == '=')
        return "`=` in place of a colon; write `name: value`";
    if (after_prefix(rest, ": [") && after_prefix(rest + strcspn(rest, "]\"'"), "]:"))
        return "YAML reads [ as the start of a list; put the address in quotes";
    return NULL;
}

/* libyaml often notices a slip only on a later line, so this looks at all that it has read. */
static const char *find_first_slip(const struct loader *loader, size_t last_line, size_t *ret_line)
{
    const char *end = loader->text + loader->size;
    const char *start = loader->text;
    for (size_t number = 1; number <= last_line && start < end; number++) {
        const char *newline = memchr(start, '\n', (size_t)(end - start));
        const char *stop = newline ? newline : end;
        char line[HINTED_LINE_SIZE];
        format_string(line, sizeof(line), "%.*s", (int)(stop - start), start);
        line[strcspn(line, "#")] = 0;

        const char *after_mark = number == 1 ? after_prefix(line, "\ufeff") : NULL;
        const char *slip = find_slip(after_mark ? after_mark : line);
        if (slip) {
            *ret_line = number;
            return slip;
        }
        start = newline ? newline + 1 : end;
    }
    return NULL;
}

static int refuse_syntax(const struct loader *loader)
{
    const yaml_parser_t *parser = &loader->parser;
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return fail(loader->err, -ENOMEM, "read %s", loader->file_name);

    if (parser->error == YAML_READER_ERROR) {
        size_t line = 1;
        for (size_t i = 0; i < parser->problem_offset && i < loader->size; i++)
            line += loader->text[i] == '\n';
        return refuse(loader->err, -EINVAL, "%s:%zu: %s; save the file as plain UTF-8 text",
                      loader->file_name, line, parser->problem);
    }

    size_t line = parser->problem_mark.line + 1;
    const char *slip = find_first_slip(loader, line, &line);
    if (slip)
        return refuse_line(loader, line, slip);

    const char *context = parser->context ? parser->context : "";
    if (strstr(context, "alias"))
        return refuse_line(
            loader, line,
            "YAML reads a leading * as an alias; put the value in quotes, as in \"*.example.com\"");
    const char *fix = "check the indentation and the `name: value` form of this line and the one before";
    if (strstr(context, "quoted scalar") || strstr(context, "flow ")) {
        line = parser->context_mark.line + 1;
        fix = "check the quote or bracket that opens here, and that it is closed";
    } else if (strstr(context, "simple key")) {
        line = parser->context_mark.line + 1;
        fix = "write `name: value`, or start a comment with #";
    } else if (strstr(context, "next token")) {
        fix = "put a value that starts with punctuation in quotes";
    }
    return refuse(loader->err, -EINVAL, "%s:%zu: invalid YAML: %s; %s", loader->file_name, line,
                  parser->problem, fix);
}

static int advance(struct loader *loader)
{
    yaml_event_delete(&loader->event);
    return yaml_parser_parse(&loader->parser, &loader->event) ? 0 : refuse_syntax(loader);
}

static int load_scalar(struct loader *loader, struct node *node)
{
    const char *text = (const char *)loader->event.data.scalar.value;
    if (strlen(text) != loader->event.data.scalar.length)
        return refuse_event(loader, "a NUL character; remove it");

    const char *lookalike = find_lookalike(text);
    if (lookalike) {
        /* An unquoted scalar can run on over several lines. */
        size_t line = node->line;
        const char *slip = find_first_slip(loader, loader->event.end_mark.line + 1, &line);
        return refuse_line(loader, line, slip ? slip : lookalike);
    }

    bool plain = loader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    bool null = plain && (string_equal(text, "~") || strcasecmp(text, "null") == 0);
    node->kind = null || !*text ? NODE_EMPTY : NODE_SCALAR;
    node->text = strdup(text);
    return node->text ? 0 : fail(loader->err, -ENOMEM, "read %s", loader->file_name);
}

static bool has_tag(const yaml_event_t *event)
{
    return (event->type == YAML_SCALAR_EVENT && event->data.scalar.tag) ||
           (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.tag) ||
           (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.tag);
}

/* Loads the node that the current event starts. It is linked in first, so that the root owns it always. */
static int load_node(struct loader *loader, unsigned depth, struct node **link)
{
    const yaml_event_t *event = &loader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return refuse_event(
            loader, "aliases (*name) are not supported; write the value out, in quotes if it starts with *");
    if (has_tag(event))
        return refuse_event(loader, "tags (!name) are not supported; remove the tag");
    if (depth > DEPTH_MAX)
        return refuse_event(loader, "nested too deeply; check the brackets and the indentation");

    struct node *node = calloc(1, sizeof(*node));
    if (!node)
        return fail(loader->err, -ENOMEM, "read %s", loader->file_name);
    *link = node;
    node->line = event->start_mark.line + 1;
    if (event->type == YAML_SCALAR_EVENT)
        return load_scalar(loader, node);

    node->kind = event->type == YAML_MAPPING_START_EVENT ? NODE_MAPPING : NODE_LIST;
    for (struct node **child = &node->first;; child = &(*child)->next) {
        int r = advance(loader);
        if (r < 0 || event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT)
            return r;
        r = load_node(loader, depth + 1, child);
        if (r < 0)
            return r;
    }
}

int document_parse(const char *file_name, const void *text, size_t size, struct node **ret_root,
                   struct error *err)
{
    if (size > POLICY_FILE_SIZE_MAX)
        return refuse(err, -EFBIG, "%s: larger than %d KiB; shorten it", file_name,
                      POLICY_FILE_SIZE_MAX / 1024);

    __attribute__((cleanup(loader_free))) struct loader loader = {
        .file_name = file_name, .text = size > 0 ? text : "", .size = size, .err = err};
    if (!yaml_parser_initialize(&loader.parser))
        return fail(err, -ENOMEM, "read %s", file_name);
    yaml_parser_set_input_string(&loader.parser, (const unsigned char *)loader.text, size);

    autofree_document struct node *root = NULL;
    while (loader.event.type != YAML_STREAM_END_EVENT) {
        int r = advance(&loader);
        if (r < 0)
            return r;
        if (loader.event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (root)
            return refuse_event(&loader, "a second YAML document starts here; remove the --- or ... line");
        r = advance(&loader);
        if (r >= 0)
            r = load_node(&loader, 0, &root);
        if (r < 0)
            return r;
    }
    *ret_root = move_pointer(root);
    return 0;
}
