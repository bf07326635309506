openapi: 3.1.0
info:
  title: berm
  version: "1"
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: |
    berm's own API, which the `berm` command uses. E2B's API is served beside it.

    Over TCP every request needs a token. On the local socket, `$BERM_STATE/berm.sock`, none does.
    An unknown field in a JSON body is refused, and an unknown query parameter is ignored. An ended sandbox can
    still be read, with its events; any other call on it gives 410 and the reason for its end.

    The server speaks HTTP/1.1 and 1.0. These limits hold for E2B's routes too.

    | What | Limit | Beyond it |
    |---|---|---|
    | The request line and headers | 32 KiB, and 128 headers | 431 |
    | Time for them to arrive | 10 s | 408 |
    | A JSON body | 1 MiB; 8 MiB for E2B's `SendInput`; 65,536 values | 413 |
    | A pause in a body, other than a command's input | 30 s | 408 |
    | A pause in reading a reply, other than a command's stream or a listing | 60 s | The connection is cut |
    | Time between requests, unless a sandbox is attached | 640 s | The connection is closed |
    | Connections | 8192, or half the limit on open files if that is less | The longest idle one is closed. If none is idle, 503; the local socket then has 16 more |
    | A command's arguments and variables | 250,000 bytes, and 131,071 for one | 413 |
    | A sandbox's variables | 200,000 bytes | 413 |
    | A sandbox's metadata | 16 KiB | 413 |

    A file's size is bounded only by the sandbox's disk (507). Malformed HTTP or JSON gives 400, a wrong method 405,
    and a feature that this version lacks 501.
servers:
  - url: http://127.0.0.1:7411/berm/v1
security:
  - token: []

paths:
  /info:
    get:
      operationId: getInfo
      summary: Describe the server and the caller
      responses:
        "200":
          description: The server.
          content:
            application/json:
              schema:
                type: object
                required: [version, url, listening, key, role]
                properties:
                  version: {type: string}
                  url: {type: string, description: "Where the server listens, or would."}
                  listening: {type: boolean, description: False if only the local socket is served.}
                  key: {type: string}
                  role: {$ref: "#/components/schemas/Role"}
        default: {$ref: "#/components/responses/Error"}

  /keys:
    get:
      operationId: listKeys
      summary: List the keys (admin)
      responses:
        "200":
          description: Every key.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: "#/components/schemas/Key"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createKey
      summary: Create a key and its first token (admin)
      description: A revoked key's name gives 503 or 504 while the gateway cannot delete that key's secrets.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {$ref: "#/components/schemas/Name"}
                role: {$ref: "#/components/schemas/Role", default: agent}
                policy: {$ref: "#/components/schemas/Name", default: default}
      responses:
        "201": {$ref: "#/components/responses/Token"}
        "409": {$ref: "#/components/responses/Error", description: The key exists.}
        default: {$ref: "#/components/responses/Error"}

  /keys/{name}:
    parameters:
      - $ref: "#/components/parameters/KeyName"
    delete:
      operationId: revokeKey
      summary: Delete a key with its tokens and secrets, and end its sandboxes (admin)
      responses:
        "204": {description: Deleted.}
        default: {$ref: "#/components/responses/Error"}

  /keys/{name}/tokens:
    parameters:
      - $ref: "#/components/parameters/KeyName"
    post:
      operationId: issueToken
      summary: Issue another token (admin)
      description: A key that does not exist is created with the role `agent`, and the given policy or `default`.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                policy: {$ref: "#/components/schemas/Name"}
      responses:
        "201": {$ref: "#/components/responses/Token"}
        "409": {$ref: "#/components/responses/Error", description: The key has another policy.}
        default: {$ref: "#/components/responses/Error"}

  /keys/{name}/rotate:
    parameters:
      - $ref: "#/components/parameters/KeyName"
    post:
      operationId: rotateKey
      summary: Issue a token, and end the key's others (admin)
      responses:
        "200": {$ref: "#/components/responses/Token"}
        default: {$ref: "#/components/responses/Error"}

  /sandboxes:
    get:
      operationId: listSandboxes
      summary: List sandboxes, newest first
      parameters:
        - {name: all, in: query, description: Include ended ones., schema: {type: boolean, default: false}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: next, in: query, description: The previous page's X-Next-Token., schema: {type: string}}
      responses:
        "200":
          description: One page.
          headers:
            X-Next-Token: {description: Present if there are more., schema: {type: string}}
          content:
            application/json:
              schema:
                type: array
                items: {$ref: "#/components/schemas/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createSandbox
      summary: Start a sandbox
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                policy: {$ref: "#/components/schemas/Name"}
                image: {$ref: "#/components/schemas/Name"}
                tier: {type: string}
                timeout_ms: {type: integer, minimum: 1, description: The policy's lifetime by default.}
                workdir: {type: string, description: Created if missing.}
                env: {$ref: "#/components/schemas/Strings"}
                metadata: {$ref: "#/components/schemas/Strings"}
                attached:
                  type: boolean
                  default: false
                  description: The sandbox ends when this request's connection closes.
      responses:
        "201": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}

  /sandboxes/{id}:
    parameters:
      - $ref: "#/components/parameters/SandboxId"
    get:
      operationId: getSandbox
      summary: Describe a sandbox, live or ended
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: killSandbox
      summary: End a sandbox
      responses:
        "204": {description: Its processes are gone.}
        "410": {$ref: "#/components/responses/Error", description: It had ended already.}
        default: {$ref: "#/components/responses/Error"}

  /sandboxes/{id}/events:
    parameters:
      - $ref: "#/components/parameters/SandboxId"
    get:
      operationId: listEvents
      summary: List a sandbox's events, oldest first
      parameters:
        - {name: after, in: query, description: The last `seq` seen., schema: {type: integer, minimum: 0}}
      responses:
        "200":
          description: Up to 1000 events.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: "#/components/schemas/Event"}
        default: {$ref: "#/components/responses/Error"}

  /sandboxes/{id}/commands:
    parameters:
      - $ref: "#/components/parameters/SandboxId"
    post:
      operationId: runCommand
      summary: Run a command, and stream its output
      description: |
        Like a pipe, the stream waits for a slow reader without limit. A command that cannot start gives a
        4xx error, with a code such as `command_not_found` or `not_executable`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [argv]
              properties:
                argv: {type: array, minItems: 1, items: {type: string}}
                env: {$ref: "#/components/schemas/Strings"}
                cwd: {type: string}
                user: {type: string}
                stdin: {type: boolean, default: false, description: Keep standard input open for `input`.}
                terminal: {$ref: "#/components/schemas/TerminalSize"}
                timeout_ms: {type: integer, minimum: 1}
      responses:
        "200": {$ref: "#/components/responses/Stream"}
        default: {$ref: "#/components/responses/Error"}

  /sandboxes/{id}/commands/{pid}:
    parameters:
      - $ref: "#/components/parameters/SandboxId"
      - $ref: "#/components/parameters/Pid"
    get:
      operationId: readCommand
      summary: Stream a command's stored output
      parameters:
        - {name: offset, in: query, description: Bytes to skip., schema: {type: integer, minimum: 0}}
        - name: follow
          in: query
          description: Go on until the command ends. Otherwise a running command's stream has no end frame.
          schema: {type: boolean, default: false}
      responses:
        "200": {$ref: "#/components/responses/Stream"}
        default: {$ref: "#/components/responses/Error"}

  /sandboxes/{id}/commands/{pid}/input:
    parameters:
      - $ref: "#/components/parameters/SandboxId"
      - $ref: "#/components/parameters/Pid"
    post:
      operationId: sendInput
      summary: Write to a command's standard input or terminal
      parameters:
        - {name: close, in: query, description: End the input after the body., schema: {type: boolean}}
      requestBody:
        description: It may be chunked, and last as long as the command.
        content:
          application/octet-stream: {}
      responses:
        "204": {description: Delivered.}
        default: {$ref: "#/components/responses/Error"}

  /sandboxes/{id}/commands/{pid}/signal:
    parameters:
      - $ref: "#/components/parameters/SandboxId"
      - $ref: "#/components/parameters/Pid"
    post:
      operationId: sendSignal
      summary: Send a signal to a command
      description: It goes to the process group. SIGKILL goes to every descendant.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [signal]
              properties:
                signal: {type: integer, minimum: 1, maximum: 64}
      responses:
        "204": {description: Sent.}
        default: {$ref: "#/components/responses/Error"}

  /sandboxes/{id}/commands/{pid}/size:
    parameters:
      - $ref: "#/components/parameters/SandboxId"
      - $ref: "#/components/parameters/Pid"
    post:
      operationId: resizeTerminal
      summary: Resize a command's terminal
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/TerminalSize"}
      responses:
        "204": {description: Resized.}
        default: {$ref: "#/components/responses/Error"}

  /sandboxes/{id}/files:
    parameters:
      - $ref: "#/components/parameters/SandboxId"
      - $ref: "#/components/parameters/Path"
      - $ref: "#/components/parameters/User"
    get:
      operationId: readFile
      summary: Read a file
      responses:
        "200":
          description: The file's bytes.
          content:
            application/octet-stream: {}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: writeFile
      summary: Write a file, directory or link, creating its parents
      parameters:
        - {name: type, in: query, schema: {enum: [file, directory, symlink], default: file}}
        - {name: mode, in: query, description: In octal., schema: {type: string, pattern: "^[0-7]+$"}}
        - {name: mtime, in: query, description: In Unix seconds., schema: {type: integer}}
        - {name: target, in: query, description: Of a link., schema: {type: string}}
      requestBody:
        content:
          application/octet-stream: {}
      responses:
        "204": {description: Written.}
        default: {$ref: "#/components/responses/Error"}

  /sandboxes/{id}/entries:
    parameters:
      - $ref: "#/components/parameters/SandboxId"
      - $ref: "#/components/parameters/Path"
      - $ref: "#/components/parameters/User"
    get:
      operationId: listEntries
      summary: List a tree
      description: |
        The path itself comes first, followed if it is a link, and then its contents, depth first. A failure
        midway breaks the stream. The sandbox chooses every name, so check them before use.
      parameters:
        - name: depth
          in: query
          description: 0 lists only the path itself.
          schema: {type: integer, minimum: 0, maximum: 1000, default: 1}
      responses:
        "200":
          description: One entry on each line.
          content:
            application/jsonl:
              schema: {$ref: "#/components/schemas/Entry"}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: apiKey, in: header, name: X-API-Key}

  parameters:
    KeyName: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
    SandboxId: {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/SandboxId"}}
    Pid: {name: pid, in: path, required: true, description: From the start frame., schema: {type: integer}}
    Path:
      name: path
      in: query
      required: true
      description: A relative path starts at the user's home.
      schema: {type: string, minLength: 1}
    User: {name: user, in: query, description: The image's user by default., schema: {type: string}}

  responses:
    Error:
      description: A refusal or a failure. An unknown sandbox is 404, and an ended one 410.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Sandbox:
      description: The sandbox.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Sandbox"}
    Token:
      description: The key, with a token that is never shown again.
      content:
        application/json:
          schema:
            type: object
            required: [name, role, policy, token]
            properties:
              name: {$ref: "#/components/schemas/Name"}
              role: {$ref: "#/components/schemas/Role"}
              policy: {$ref: "#/components/schemas/Name"}
              token: {type: string}
    Stream:
      description: |
        Frames, each of one byte for its kind, a 4-byte big-endian length, and a payload. Ignore unknown kinds.

        | Kind | Name | Payload |
        |---|---|---|
        | 1 | stdout | Bytes |
        | 2 | stderr | Bytes |
        | 3 | terminal | Bytes |
        | 16 | start | `{"pid": N, "offset": N}`. It comes first |
        | 17 | gap | `{"dropped": N}`: that much output is no longer stored |
        | 18 | keepalive | None |
        | 19 | end | `{"exit_code": N, "signal": N, "reason": Reason, "denials": [Denial]}`. It comes last. Either number may be null, and both are if the sandbox ended. The denials are the first 20 distinct ones made while the command ran |
        | 20 | error | An Error. It comes last |
      content:
        application/vnd.berm.stream: {}

  schemas:
    Name: {type: string, pattern: "^[a-z0-9][a-z0-9._-]{0,62}$"}
    SandboxId: {type: string, pattern: "^[a-z0-9]{20}$"}
    Role: {enum: [agent, viewer, admin]}
    Time: {type: string, format: date-time}
    Strings:
      type: object
      additionalProperties: {type: string}
    Reason:
      description: Why something ended or was refused.
      type: [object, "null"]
      required: [code, rule, limit, message]
      properties:
        code:
          type: string
          description: Stable.
          examples: [timeout, lifetime, command_timeout, memory_limit, process_limit, disk_limit, killed]
        rule: {type: [string, "null"], description: The policy's field.}
        limit: {type: [string, "null"], description: Its value.}
        message: {type: string}
    Denial:
      description: Something that the gateway refused.
      type: object
      required: [kind, host, reason]
      properties:
        kind: {enum: [dns, connection, request]}
        host: {type: string}
        port: {type: integer}
        method: {type: string}
        path: {type: string, description: Without the query.}
        address: {type: string, description: "Where the host led, if that was the cause."}
        reason: {$ref: "#/components/schemas/Reason"}
    Error:
      type: object
      required: [code, message]
      properties:
        code: {type: integer, description: The HTTP status.}
        message: {type: string}
        error_code:
          type: string
          description: Stable. Absent if the HTTP itself was malformed, too large or too slow, or found no room.
        reason: {$ref: "#/components/schemas/Reason"}
    Key:
      type: object
      required: [name, role, policy, created_at, tokens]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        role: {$ref: "#/components/schemas/Role"}
        policy: {$ref: "#/components/schemas/Name"}
        created_at: {$ref: "#/components/schemas/Time"}
        tokens: {type: integer, description: How many are valid.}
    Sandbox:
      type: object
      required: [id, state, key, policy, image, tier, created_at, deadline, ended_at, limits, metadata, reason]
      properties:
        id: {$ref: "#/components/schemas/SandboxId"}
        state: {enum: [starting, running, ending, ended]}
        key: {type: string}
        policy: {$ref: "#/components/schemas/Name"}
        image: {$ref: "#/components/schemas/Name"}
        tier: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        deadline: {$ref: "#/components/schemas/Time"}
        ended_at: {type: [string, "null"], format: date-time}
        limits:
          type: object
          required: [cpus, memory_bytes, disk_bytes, processes, lifetime_ms]
          properties:
            cpus: {type: number}
            memory_bytes: {type: integer}
            disk_bytes: {type: integer}
            processes: {type: integer}
            lifetime_ms: {type: integer}
        metadata: {$ref: "#/components/schemas/Strings"}
        reason: {$ref: "#/components/schemas/Reason"}
        denials:
          description: The latest 20 distinct ones, oldest first. A listing leaves them out.
          type: array
          items: {$ref: "#/components/schemas/Denial"}
        warning:
          description: Only at creation, if the policy's file has a mistake and its last sound version was used.
          type: string
    Event:
      type: object
      required: [seq, time, type, key, uid, sandbox, detail]
      properties:
        seq: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        type: {type: string}
        key: {type: [string, "null"]}
        uid: {type: [integer, "null"], description: "The caller's user id, on the local socket."}
        sandbox: {$ref: "#/components/schemas/SandboxId"}
        detail: {type: object}
    TerminalSize:
      type: object
      additionalProperties: false
      properties:
        cols: {type: integer, minimum: 0, maximum: 65535, default: 80}
        rows: {type: integer, minimum: 0, maximum: 65535, default: 24}
    Entry:
      type: object
      required: [path, type, size, mode, mtime]
      properties:
        path: {type: string, description: "Percent-encoded, and relative to the listed path, which is \"\"."}
        type: {enum: [file, directory, symlink, other]}
        size: {type: integer}
        mode: {type: integer}
        mtime: {type: integer, description: In Unix seconds.}
        target: {type: string, description: "Of a link, percent-encoded."}
