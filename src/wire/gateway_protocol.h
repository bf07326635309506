/* Between the server and the gateway. Both start and stop with the launcher, so this needs no version.
 *
 * Each packet is a JSON object with a "type". A request that has an "id" gets
 * {"type": "reply", "id", "code": 0, "result"}, or {"type": "reply", "id", "code": ERRNO, "message"}.
 *
 * Requests, and their results:
 *   attach {sandbox, key, policy, network}   => {"has_sockets": BOOL}
 *       Adds a sandbox, or replaces its `network` (see policy/narrowing.h) and closes the connections that
 *       this forbids. EAGAIN if the gateway has no descriptors to reserve for it.
 *   socket {sandbox}, with a descriptor      The TCP listener or the DNS socket, in place of any earlier one.
 *   detach {sandbox}                         The sandbox has ended.
 *   synced {}                                Detaches every sandbox that this link has not attached.
 *   ping {}                                  Its reply follows every event that was reported before.
 *   secret.create {key, name, value, metadata?}   => SECRET; EEXIST
 *   secret.update {key, name, value, metadata?}   => SECRET; ENOENT. From here on `name` may be an id.
 *   secret.get {key, name}                        => SECRET
 *   secret.delete {key, name}
 *   secret.list {key, after?, limit}              => {"secrets": [SECRET], "more": BOOL}, by name
 *   secret.forget {key}                           Deletes all of a key's.
 * where SECRET is {id, name, version, metadata, created_ms, updated_ms}.
 *
 * From the gateway:
 *   hello {ca}                       First on every link: the CA and then upstream.ca_file, in PEM.
 *   event {sandbox, event, detail}   For the record. A denial is sent before the workload can learn of it.
 *       egress.denied     {kind: "dns"|"connection"|"request", host, port?, method?, path?, address?, reason}
 *       egress.allowed    {host, port, rule, inspected, method?, path?, secrets?}
 *       egress.unrecorded {allowed, denied}: how many were over the rate
 *       policy.reload {}, policy.rejected {message}: once for each sandbox under the policy
 *       secret.set, secret.delete {name, uid}: an operator's, with no sandbox */
#pragma once

/* Within the state directory. */
#define GATEWAY_DIRECTORY "gateway"
#define GATEWAY_LINK_SOCKET_NAME "gateway.sock" /* SOCK_SEQPACKET, for the server alone */

/* HTTP, for the admin group. Errors are {"message"}.
 *   GET /secrets => [SECRET]
 *   PUT /secrets/NAME, with the value as its body => 204
 *   DELETE /secrets/NAME => 204 */
#define SECRETS_SOCKET_NAME "secrets.sock"

/* Within the configuration directory, and readable only by root: 32 bytes that seal all that the gateway
 * stores. */
#define SEALING_KEY_NAME "secrets.key"

/* The descriptors that the gateway is started with. */
enum {
    GATEWAY_FD_LINK_SOCKET = 3,
    GATEWAY_FD_SECRETS_SOCKET = 4,
    GATEWAY_FD_SEALING_KEY = 5,
};

enum {
    SEALING_KEY_SIZE = 32,
    TRUSTED_SIZE_MAX = 40000,
    SECRET_SIZE_MAX = 8192,
    SECRET_METADATA_SIZE_MAX = 1024, /* as compact JSON */
    SECRETS_OF_OWNER_MAX = 1000,
    SECRETS_IN_PAGE_MAX = 100,
};
